"""The settings of a run as they were when it was planned, so that an edit meanwhile cannot mix its batches."""

import datetime
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from eo_stats.core.errors import InputError, redact
from eo_stats.core.local_files import checksum
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.records import FrozenSettings


def freeze(workspace: Workspace, tables: Iterable[str], layers: dict[str, dict[str, str]]) -> FrozenSettings:
    """Return what a plan keeps: the settings, copies of the tables that they name, and the versions of larger files.

    The settings are kept as they are written, so each worker resolves their paths and variables for itself.
    """
    return {
        "settings": _storable({name: value for name, value in workspace.written.items() if name != "store"}),
        "tables": {
            workspace.relative(name): _copy(workspace, Path(workspace.table(name)))
            for name in tables
            if Path(name).is_absolute() and Path(workspace.table(name)).is_file()
        },
        "layers": layers,
    }


def thaw(workspace: Workspace, frozen: FrozenSettings) -> Workspace:
    """Return a workspace with the settings that `freeze` kept."""
    written = _with_secrets(frozen["settings"], workspace.written)
    return replace(workspace.with_settings(written), tables=frozen["tables"], layers=dict(frozen["layers"]))


def _copy(workspace: Workspace, path: Path) -> dict[str, str]:
    """Store a table, and return its `key` and its `checksum`."""

    def build(folder: Path) -> dict[str, str]:
        shutil.copyfile(path, folder / name)
        return {"checksum": _checksum(folder / name)}

    name = f"table{path.suffix}"
    copy = workspace.store.step("tables", {"name": name, "checksum": _checksum(path)}, build, revision=1)
    return {"key": copy.file(name), **copy.metadata}


def _checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return checksum(file)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its rights.") from None


def _storable(value: Any, key: str = "") -> Any:
    """Return settings as JSON can hold them, without the passwords and the query strings of their addresses."""
    if isinstance(value, dict):
        return {name: _storable(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_storable(inner, key) for inner in value]
    if isinstance(value, datetime.date):
        return value.isoformat() if key == "date" else str(Month.of(value))
    if isinstance(value, float) and not float("-inf") < value < float("inf"):
        return str(value)
    if isinstance(value, str) and "://" in value and key not in ("name", "credits", "where"):
        return redact(value)
    return value


def _with_secrets(frozen: Any, today: Any) -> Any:
    """Give the addresses that have not changed their secrets back."""
    if isinstance(frozen, dict) and isinstance(today, dict):
        return {name: _with_secrets(inner, today.get(name)) for name, inner in frozen.items()}
    return today if isinstance(today, str) and redact(today) == frozen else frozen
