"""Running DAGs on this machine without a scheduler, and relaying their progress."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import eo_stats
from eo_stats.core import progress
from eo_stats.core.deployment import WORKSPACES_VARIABLE
from eo_stats.core.errors import EoStatsError

RETRIES_VARIABLE = "EO_STATS_TASK_RETRIES"
#: Starts the id of a run that a command has handed to a scheduler.
COMMAND_PREFIX = "command__"
#: Followed by a module and its arguments, runs that module.
LAUNCHER = (sys.executable, "-P", "-m", "eo_stats.orchestration.launcher")
DRIVER = (sys.executable, "-P", "-m", "eo_stats.orchestration.driver")


@dataclass(frozen=True)
class Outcome:
    """How a run ended: its id, and its error message if it failed."""

    run: str
    error: str | None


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
        # Here it is `up --schedule` that starts the monthly runs, so only a user ever pauses a DAG.
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        # airflow.cfg would keep these as they were when the workspace was made, before any move.
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home / 'airflow' / 'airflow.db'}",
        "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(home / "airflow" / "logs"),
    }


@dataclass(frozen=True)
class Driver:
    """The command's side of the process that drives Airflow."""

    process: subprocess.Popen
    events: TextIO
    log: Path

    def run(self, name: str, parameters: dict[str, Any]) -> Outcome:
        """Run a DAG to its end."""
        errors: list[str] = []
        try:
            run, succeeded = self._ask([name, parameters], errors)
        except KeyboardInterrupt:
            progress.done("Cancelling the run.")
            raise
        if succeeded:
            return Outcome(run, None)
        return Outcome(run, errors[-1] if errors else f"The run failed. The details are in {self.log}.")

    def prepare(self) -> None:
        """Make the database ready for a scheduler."""
        self._ask(None, [])

    def _ask(self, request: Any, errors: list[str]) -> Any:
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self.process.stdin, flush=True)
        for kind, message in map(json.loads, self.events):
            if kind == "answer":
                return message
            if kind in ("error", "crash"):
                errors.append(message if kind == "error" else f"{message}. The details are in {self.log}.")
            elif kind == "retry":
                progress.doing(f"Waiting to retry. {errors[-1]}")
            else:
                progress.tell(kind, message)
        raise EoStatsError(f"Airflow stopped with status {self.process.wait()}. The details are in {self.log}.")


@contextmanager
def driving(home: Path, lock: TextIO, retries: str = "0") -> Iterator[Driver]:
    """Yield a driver, which ends with the block. Airflow's own output goes to a log.

    Args:
        home: The workspace's folder.
        lock: That of its Airflow database, which the driver holds too.
        retries: How many times a task that fails is tried again.
    """
    log = home / "airflow" / "run.log"
    progress.doing("Starting Airflow")
    reading, writing = os.pipe()
    with log.open("a") as output, open(reading, encoding="utf-8") as events:  # noqa: PTH123
        process = subprocess.Popen(
            [*DRIVER, str(writing)],
            env=airflow_environment(home) | {RETRIES_VARIABLE: retries},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            text=True,
            pass_fds=[writing, lock.fileno()],
            start_new_session=True,  # it must outlast a signal to the command's group, to record the run's end
        )
        os.close(writing)
        try:
            yield Driver(process, events, log)
        finally:
            process.communicate()
