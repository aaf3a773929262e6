"""Running DAGs for a command: in the deployment that the environment names, else on this machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError
from eo_stats.orchestration.client import Airflow, await_run, draining
from eo_stats.orchestration.local import run_here


def run_dags(home: Path, runs: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Run a workspace's DAGs, each with its parameters, and raise the first failure."""
    airflow = Airflow.deployed()
    if airflow is None:
        run_here(home, runs)
        return
    for name, parameters in runs:
        dag = airflow.dag(home, name)
        asked = {"logical_date": None, "conf": parameters, **draining(dag)}
        run = airflow.ask("POST", f"dags/{dag['dag_id']}/dagRuns", asked)
        if cause := await_run(airflow, run["dag_id"], run["dag_run_id"], dag["dag_id"]):
            raise EoStatsError(cause)
        progress.done(f"{dag['dag_id']} has succeeded.")
