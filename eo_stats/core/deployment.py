"""The workspaces that one Airflow serves, and the names of their DAGs."""

import os
import re
from pathlib import Path

from eo_stats.core.errors import ConfigError, suggest
from eo_stats.core.workspace import FILE_NAME, Workspace, home

WORKSPACES_VARIABLE = "EO_STATS_WORKSPACES"


def folders() -> dict[str, Path]:
    """Return each workspace in `EO_STATS_WORKSPACES` by its name; without that variable, the only one, unnamed."""
    if not os.environ.get(WORKSPACES_VARIABLE):
        return {"": home()}
    found: dict[str, Path] = {}
    for path in sorted(Path(os.environ[WORKSPACES_VARIABLE]).expanduser().resolve().glob(f"[!.]*/{FILE_NAME}")):
        name = territory_name(path.parent)
        if found.setdefault(name, path.parent) != path.parent:
            raise ConfigError(f"{found[name]} and {path.parent} would have the same DAGs. Rename one.")
    return found


def territory_name(folder: Path) -> str:
    """Return what a workspace's DAGs start with, where it is one of several."""
    return re.sub(r"[^\w-]", "_", folder.name)


def dag_id(territory: str, dag: str) -> str:
    """Return the name under which Airflow knows a DAG: `land_use`, or `drome.land_use`."""
    return f"{territory}.{dag}" if territory else dag


def open_workspace(territory: str) -> Workspace:
    """Return one of the workspaces, unless another has the same store: each would revise the other's figures."""
    known = folders()
    if territory not in known:
        raise ConfigError(f"{WORKSPACES_VARIABLE} has no workspace '{territory}' here. {suggest(territory, known)}")
    workspace = Workspace.open(known.pop(territory))
    for folder in known.values():
        try:
            other = Workspace.open(folder).settings.store
        except ConfigError:
            continue  # it cannot run, and must not stop the others
        if other.url.rstrip("/") == workspace.settings.store.url.rstrip("/"):
            raise ConfigError(
                f"{workspace.home} and {folder} have the same store, {other.url}. Give each its own, "
                "as with store.url = s3://BUCKET/{workspace}."
            )
    return workspace
