"""What MLflow has no public interface for. pyproject.toml caps its release because of these."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

_URI_VARIABLE = "MLFLOW_TRACKING_URI"
_PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def select_store(uri: str) -> None:
    """Point MLflow's module-level functions at a tracking store and its registry.

    MLflow also exports the address in a variable, which would send the next workspace to this store. That is undone.
    """
    before = os.environ.pop(_URI_VARIABLE, None)
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    os.environ.pop(_URI_VARIABLE, None)
    if before is not None:
        os.environ[_URI_VARIABLE] = before


def delete_artifact(path: str) -> None:
    """Delete a file of the active run, given its path among the run's artifacts."""
    get_artifact_repository(mlflow.get_artifact_uri()).delete_artifacts(path)


def relocate_artifacts(database: Path, old_folder: str, new_folder: str) -> None:
    """Rewrite the absolute paths that MLflow's SQLite database holds, after their folder has been moved or copied.

    Only the start of a path is replaced, so that two tasks may both do this although one folder's name holds the other.
    """
    starts = [{"old": f"{scheme}{old_folder}/", "new": f"{scheme}{new_folder}/"} for scheme in ("", "file://")]
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in _PATH_COLUMNS.items():
            moved = f":new || substr({column}, length(:old) + 1)"
            connection.executemany(f"UPDATE {table} SET {column} = {moved} WHERE instr({column}, :old) = 1", starts)
