"""Running a DAG once on this machine, with the workspace's own Airflow, and relaying its progress."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import eo_stats
from eo_stats.core import progress
from eo_stats.core.deployment import WORKSPACES_VARIABLE
from eo_stats.core.errors import EoStatsError

RETRIES_VARIABLE = "EO_STATS_TASK_RETRIES"
#: Makes the driver register every DAG, and pause only those that it lists as JSON.
PAUSED_VARIABLE = "EO_STATS_PAUSED_DAGS"


def shipped(name: str) -> Path:
    """Return the folder of the `dags` or the `plugins`: inside an installed package, or beside a checkout's."""
    package = Path(eo_stats.__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def airflow_environment(home: Path) -> dict[str, str]:
    """Return the variables under which Airflow serves a workspace."""
    return {
        **os.environ,
        "EO_STATS_HOME": str(home),
        WORKSPACES_VARIABLE: "",
        "AIRFLOW_HOME": str(home / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(shipped("dags")),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(shipped("plugins")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        # airflow.cfg would keep these as they were when the workspace was made, before any move.
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home / 'airflow' / 'airflow.db'}",
        "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(home / "airflow" / "logs"),
    }


def run_here(home: Path, runs: Sequence[tuple[str, dict[str, Any]]], variables: dict[str, str] | None = None) -> None:
    """Run DAGs, each with its parameters, and raise the first failure. Airflow's own output goes to a log."""
    log = home / "airflow" / "run.log"
    log.parent.mkdir(exist_ok=True)
    progress.doing("Starting Airflow")
    reading, writing = os.pipe()
    command = [
        sys.executable,
        "-P",
        "-m",
        "eo_stats.orchestration.driver",
        str(writing),
        *map(json.dumps, runs),
    ]
    # Someone is waiting: the readers' own retries are enough.
    environment = airflow_environment(home) | {RETRIES_VARIABLE: "0"} | (variables or {})
    failures = []
    with (
        log.open("a") as output,
        subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, stdin=subprocess.DEVNULL, pass_fds=[writing]
        ) as child,
        open(reading, encoding="utf-8") as events,  # noqa: PTH123
    ):
        os.close(writing)
        try:
            for kind, message in map(json.loads, events):
                if kind in ("error", "crash"):
                    failures.append(message if kind == "error" else f"{message}. The details are in {log}.")
                else:
                    progress.tell(kind, message)
        except BaseException:
            # Airflow would catch a gentler signal and go on. No step leaves anything half done.
            child.kill()
            raise
    if child.returncode:
        raise EoStatsError(
            failures[0] if failures else f"Airflow stopped with status {child.returncode}. The details are in {log}."
        )
