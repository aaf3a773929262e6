"""The published vintages and their files, for those whom Airflow lets read the product's DAG."""

import mimetypes
from typing import Annotated, Any

import jinja2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from eo_stats.core.errors import EoStatsError
from eo_stats.core.periods import Month
from eo_stats.core.settings import PRODUCTS
from eo_stats.core.workspace import Workspace
from eo_stats.publication.vintages import Vintages

app = FastAPI(openapi_url=None)
_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)


def _readable(user: Annotated[Any, Depends(get_user)]) -> list[str]:
    """Airflow leaves a plugin's routes open unless they depend on its user."""
    manager = get_auth_manager()
    return [
        name for name in PRODUCTS if manager.is_authorized_dag(method="GET", details=DagDetails(id=name), user=user)
    ]


Products = Annotated[list[str], Depends(_readable)]


@app.exception_handler(EoStatsError)
def _explain(_: Request, error: EoStatsError) -> Response:
    return PlainTextResponse(str(error), 503 if error.transient else 404)


@app.get("/", response_class=HTMLResponse)
def index(products: Products) -> str:
    """List the current vintage of each period."""
    workspace = Workspace.open()
    published = {name: Vintages(workspace.store, name) for name in products}
    current = {
        name: [vintages.get(month).record for month in reversed(vintages.periods())]
        for name, vintages in published.items()
    }
    return _templates.get_template("index.html").render(settings=workspace.settings, current=current)


@app.get("/{product}/{period}/{number}/{name}")
def file(product: str, period: str, number: int, name: str, products: Products) -> Response:
    """Serve a file that a vintage's record names, and nothing else."""
    if product not in products:
        raise HTTPException(404)
    vintage = Vintages(Workspace.open().store, product).get(Month.parse(period), number)
    if name not in vintage.record["files"]:
        raise HTTPException(404)
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Response(vintage.store.read_bytes(f"{vintage.key}/{name}"), media_type=kind)
