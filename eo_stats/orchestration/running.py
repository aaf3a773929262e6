"""Running DAGs for a command: in the deployment that the environment names, else under `eo-stats up`, else alone."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError, InputError, listing
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import overrides
from eo_stats.orchestration.client import Airflow, await_run, new_run_id
from eo_stats.orchestration.local import Driver, Outcome, driving
from eo_stats.orchestration.locks import POLL_SECONDS, Announcement, database_lock, running_up
from eo_stats.orchestration.signals import interruptible
from eo_stats.orchestration.watchdog import watching

# Ten minutes: a backfill takes hours, in which the server may restart or the network fail.
_DEPLOYMENT_RETRIES = 26


class Dispatcher:
    """Gives a command's runs, one after another, to whatever may drive Airflow's database."""

    def __init__(self, workspace: Workspace, stack: ExitStack, deployed: Airflow | None, retries: str) -> None:
        self._workspace = workspace
        self._stack = stack
        self._retries = retries
        self._airflow = deployed
        self._up: Announcement | None = None
        self._driver: Driver | None = None

    def run(self, name: str, parameters: dict[str, Any], title: str) -> Outcome:
        """Run a DAG to its end, showing its progress."""
        if self._driver and running_up(self._workspace.home):  # it is waiting for the database
            self._stack.close()
            self._driver = None
        if not self._driver and not self._airflow:
            self._connect()
        if self._driver:
            return self._driver.run(name, parameters)
        assert self._airflow is not None
        return self._hand_over(self._airflow, name, parameters, title)

    def _connect(self) -> None:
        home = self._workspace.home
        said = None
        while True:
            self._up = running_up(home)
            if self._up and self._up.url and (airflow := Airflow.of_up(home)):
                progress.done(f"`eo-stats up` is running, and takes the run: {airflow.url}")
                self._airflow = airflow
                return
            if not self._up and (lock := database_lock(home)):
                self._stack.enter_context(lock)
                self._driver = self._stack.enter_context(driving(home, lock, self._retries))
                return
            awaited = "`eo-stats up` to start" if self._up else "another run in this workspace to end"
            if awaited != said:
                progress.done(f"Waiting for {awaited}.")
                said = awaited
            time.sleep(POLL_SECONDS)

    def _hand_over(self, airflow: Airflow, name: str, parameters: dict[str, Any], title: str) -> Outcome:
        run = new_run_id()
        with watching() as watchdog:
            try:
                dag = airflow.dag(self._workspace.home, name)
                _require_no_waiting_run(airflow, dag)
                watchdog.order(cancel=[airflow.login, dag["dag_id"], run])
                airflow.trigger(dag, run, parameters | self._overrides())
                error = await_run(airflow, dag["dag_id"], run, title)
            except EoStatsError:
                if self._up and running_up(self._workspace.home) != self._up:
                    watchdog.order()  # whatever drives the database next will fail the run
                    raise EoStatsError(
                        "`eo-stats up` has stopped, and this run with it. Give the command again: "
                        "finished tiles are kept."
                    ) from None
                raise
            watchdog.order()
        return Outcome(run, error)

    def _overrides(self) -> dict[str, Any]:
        own = overrides.variables()
        names = own.union(self._up.variables) if self._up else own.difference(overrides.ADDRESSES)
        return {overrides.PARAMETER: overrides.digests(self._workspace, names)} if names else {}


def _require_no_waiting_run(airflow: Airflow, dag: dict[str, Any]) -> None:
    """Refuse to run a paused DAG that has other runs: Airflow can only let all of them go, or none."""
    if dag["is_paused"] and (waiting := airflow.unfinished(dag["dag_id"])):
        raise InputError(
            f"{dag['dag_id']} is paused, and running it would also release its waiting runs: {listing(waiting, 3)}. "
            f"At {airflow.url}, unpause it or mark those runs as failed."
        )


@contextmanager
def dispatching(workspace: Workspace, *, here: bool = False, retries: str = "0") -> Iterator[Dispatcher]:
    """Yield a dispatcher. A run that is under way when the block ends, or when this process dies, is cancelled.

    Args:
        workspace: Whose DAGs to run.
        here: Whether to keep to this machine, even if the environment names a deployment.
        retries: Of a task, where there is no scheduler. When someone is waiting, the readers' own are enough.
    """
    deployed = None if here else Airflow.deployed()
    if deployed:
        deployed.retry(_DEPLOYMENT_RETRIES)
    with interruptible(), ExitStack() as stack:
        yield Dispatcher(workspace, stack, deployed, retries)


def run_dags(home: Path, runs: Sequence[tuple[str, dict[str, Any]]], *, here: bool = False) -> list[str]:
    """Run a workspace's DAGs, each with its parameters, and return the runs' ids. Raise the first failure."""
    ids = []
    with dispatching(Workspace.open(home), here=here) as dispatcher:
        for name, parameters in runs:
            outcome = dispatcher.run(name, parameters, name)
            if outcome.error:
                raise EoStatsError(outcome.error)
            ids.append(outcome.run)
    return ids
