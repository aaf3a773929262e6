"""Who is asking, and what Airflow lets them do.

Airflow gives a plugin no public way to its user or to its auth manager. pyproject.toml caps its release because of it.
"""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, HTTPException, Request

from eo_stats.core.deployment import dag_id, folders, open_workspace
from eo_stats.core.periods import Month
from eo_stats.core.workspace import FILE_NAME, Workspace
from eo_stats.ml.links import pages_url
from eo_stats.pipeline.product import all_products, product_named
from eo_stats.publication.vintages import Vintage, Vintages

#: Names the users who have the confidential role: `NAME` for every territory, or `TERRITORY/NAME` for one.
CONFIDENTIAL_USERS = "EO_STATS_CONFIDENTIAL_USERS"


class WithdrawalDueError(Exception):
    """A vintage has not been checked for disclosure, and the user may not see what is confidential."""


@lru_cache(maxsize=128)
def _workspace(territory: str, _folder: Path, _changed: float) -> Workspace:
    return open_workspace(territory)


@dataclass(frozen=True)
class CurrentUser:
    """A user of Airflow, with one request."""

    user: Any
    request: Request

    @cached_property
    def territories(self) -> dict[str, Path]:
        """The workspaces of which they may read some DAG."""
        return {
            territory: folder
            for territory, folder in folders().items()
            if not territory or any(self._may_read(dag_id(territory, product.key)) for product in all_products())
        }

    @cached_property
    def territory(self) -> str:
        """The one that the address names, so that two tabs never mix their labels; else the first."""
        asked = self.request.path_params.get("territory", next(iter(self.territories), None))
        if asked not in self.territories:
            raise HTTPException(404)
        return asked

    @property
    def workspace(self) -> Workspace:
        """The workspace, read again when its settings change."""
        path = self.territories[self.territory] / FILE_NAME
        return _workspace(self.territory, path.parent, path.stat().st_mtime if path.exists() else 0)

    def dag(self, name: str) -> str:
        """Return Airflow's name for one of the territory's DAGs."""
        return dag_id(self.territory, name)

    def _may_read(self, dag: str) -> bool:
        return get_auth_manager().is_authorized_dag(method="GET", details=DagDetails(id=dag), user=self.user)

    @property
    def name(self) -> str:
        """What labels and promotions are signed with."""
        return self.user.get_name()

    @property
    def products(self) -> list[str]:
        """Those whose DAG they may read."""
        return [name for name in self.workspace.settings.products if self._may_read(self.dag(name))]

    def may_run(self, dag: str) -> bool:
        """Tell whether they may trigger a DAG, which also lets them see and label its confidential sample."""
        manager = get_auth_manager()
        details = DagDetails(id=self.dag(dag))
        return manager.is_authorized_dag(
            method="POST", access_entity=DagAccessEntity.RUN, details=details, user=self.user
        )

    @property
    def may_promote(self) -> bool:
        """A champion is a setting of the deployment, like one of Airflow's variables."""
        return get_auth_manager().is_authorized_variable(method="PUT", user=self.user)

    @property
    def confidential(self) -> bool:
        """Whether they may see parcels, orchards, findings and suppressed figures. No role of Airflow gives this."""
        entitled = {name.strip() for name in os.environ.get(CONFIDENTIAL_USERS, "").split(",")} - {""}
        return "/" not in self.name and not entitled.isdisjoint([self.name, f"{self.territory}/{self.name}"])

    def may_see_places(self, product: str) -> bool:
        """Tell whether they may see where a product's models find things."""
        return self.confidential or not product_named(product).presentation.subject.protected

    def may_open(self, vintage: Vintage) -> bool:
        """Tell whether they may see a vintage's figures and files at all."""
        return not vintage.due or self.may_see_places(vintage.product)

    def require(self, product: str, *, writing: bool = False, confidential: bool = False) -> None:
        """Refuse a product that they may not read, write to, or see the confidential side of."""
        if product not in self.products:
            raise HTTPException(404)
        if (writing and not self.may_run(product)) or (confidential and not self.confidential):
            raise HTTPException(403)

    def vintage(self, product: str, period: str | None, number: int | None) -> Vintage:
        """Return a vintage that they may read; by default, the latest period's current one."""
        self.require(product)
        vintage = Vintages(self.workspace.store, product).get(Month.parse(period) if period else None, number)
        if not self.may_open(vintage):
            raise WithdrawalDueError
        return vintage

    @property
    def mlflow_url(self) -> str | None:
        """Where a browser finds MLflow's pages."""
        return pages_url(self.workspace.settings.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", ""))


def login_url(next_url: str) -> str:
    """Return the address of Airflow's login page, which then leads on to another."""
    return get_auth_manager().get_url_login(next_url=next_url)


def _current_user(request: Request, user: Annotated[Any, Depends(get_user)]) -> CurrentUser:
    # Another site can make a browser post a form with its cookie, but cannot add a header.
    if request.method != "GET" and "x-eo-stats" not in request.headers:
        raise HTTPException(403)
    return CurrentUser(user, request)


SignedIn = Annotated[CurrentUser, Depends(_current_user)]
#: Airflow leaves a plugin's routes open unless they depend on its user.
LOGIN = Depends(_current_user)
