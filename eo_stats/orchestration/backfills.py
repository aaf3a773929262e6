"""Creating a backfill in Airflow, and following it to its end."""

import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError, InputError
from eo_stats.core.periods import Month
from eo_stats.core.settings import CURRENT_ONLY
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.client import ENDED, Airflow, await_run, draining, run_path
from eo_stats.orchestration.limits import ign_layers
from eo_stats.orchestration.serving import HOST, already_serving, serving

# Where the product's DAG starts, with the first Landsat that the sources read.
_EARLIEST = Month(1984, 1)


def months_of(workspace: Workspace, product: str, first: Month, last: Month) -> list[Month]:
    """Return a backfill's months, if they can be produced as they were."""
    if not _EARLIEST <= first <= last.require_ended():
        raise InputError(
            f"There is nothing to produce from {first} to {last}. Give the earlier first, from {_EARLIEST}."
        )
    todays = [layer for layer in ign_layers(workspace.product(product)) if layer in CURRENT_ONLY]
    if todays and first.year < time.gmtime().tm_year - 1:
        raise ConfigError(
            f"{product} takes {' and '.join(todays)} from IGN, which has only today's, not those of {first.year}. "
            'Give each year its own file, as in "parcels-{year}.gpkg".'
        )
    return first.through(last)


@contextmanager
def _airflow(workspace: Workspace) -> Iterator[tuple[Airflow, Callable[[], None]]]:
    """Yield the deployment's Airflow, else one that lasts as long as the block, and what starts its scheduler."""
    if deployed := Airflow.deployed():
        yield deployed, lambda: None
        return
    if already_serving(workspace.home):
        raise ConfigError(
            f"`eo-stats up` or another backfill is running in {workspace.home}. Stop it first: "
            "SQLite cannot take a backfill beside a running scheduler."
        )
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with serving(workspace, port, None, [], schedule=False) as servers:
        yield Airflow(servers.airflow, "admin", servers.passwords["admin"]), servers.start_scheduler


def backfill(workspace: Workspace, product: str, months: list[Month], model: str | None = None) -> dict[Month, str]:
    """Produce some months in order, with one model version, and return the reason of each that failed."""
    if model:  # a misspelt name must not fail each month in turn
        from eo_stats.models.registry import Registry

        Registry.of(workspace).resolve(model)
    with _airflow(workspace) as (airflow, start_scheduler):
        dag = airflow.dag(workspace.home, product)
        progress.doing(f"Creating {len(months)} runs")
        job = _under_way(airflow, dag, months, model) or _create(airflow, dag, months, model)
        try:
            start_scheduler()
            return _follow(airflow, job, months)
        except KeyboardInterrupt:
            _cancel(airflow, job)
            raise


def _under_way(airflow: Airflow, dag: dict[str, Any], months: list[Month], model: str | None) -> dict[str, Any] | None:
    """Return this same backfill if Airflow is still at it."""
    for job in airflow.every("backfills", "backfills", dag_id=dag["dag_id"]):
        if job["completed_at"]:
            continue
        first, last = (Month.parse(job[end][:7]) for end in ("from_date", "to_date"))
        runs, conf = _runs(airflow, job), job["dag_run_conf"] or {}
        # Airflow may leave one half created, and takes half a minute to notice that one has ended.
        half_made = "backfill" in conf and len(runs) < len(first.through(last))
        if half_made or all(run["dag_run_state"] in (None, *ENDED) for run in runs):
            _cancel(airflow, job)
        elif (first, last, conf.get("model")) == (months[0], months[-1], model):
            progress.done("This backfill was already under way.")
            return job
        else:
            raise InputError(
                f"{dag['dag_id']} is still being backfilled from {first} to {last}. "
                "Give the same command as then to follow it; Ctrl-C then cancels it."
            )
    return None


def _create(airflow: Airflow, dag: dict[str, Any], months: list[Month], model: str | None) -> dict[str, Any]:
    # What a cancelled backfill left running would keep its month out of this one.
    _stop_runs(airflow, dag["dag_id"])
    asked = {
        "dag_id": dag["dag_id"],
        "from_date": f"{months[0].first_day}T00:00:00Z",
        "to_date": f"{months[-1].first_day}T00:00:00Z",
        "dag_run_conf": {"model": model, "backfill": uuid.uuid4().hex},
        # A month that has not changed costs little and publishes nothing.
        "reprocess_behavior": "completed",
        # A month builds on those before: its sample, its last flight, its series. Its tiles are shared out.
        "max_active_runs": 1,
        **draining(dag),
    }
    return airflow.ask("POST", "backfills", asked)


def _runs(airflow: Airflow, job: dict[str, Any]) -> list[dict[str, Any]]:
    return list(airflow.every(f"backfills/{job['id']}/dag_runs", "backfill_dag_runs"))


def _follow(airflow: Airflow, job: dict[str, Any], months: list[Month]) -> dict[Month, str]:
    failed, runs = {}, {run["logical_date"][:7]: run["dag_run_id"] for run in _runs(airflow, job)}
    for place, month in enumerate(months, 1):
        title, run = f"{month} ({place} of {len(months)})", runs.get(str(month))
        if not run:
            failed[month] = "Airflow made no run of it, as when another is under way. Backfill it again afterwards."
        elif cause := await_run(airflow, job["dag_id"], run, title):
            failed[month] = cause
        progress.done(f"{title}: {failed.get(month, 'done.')}")
    return failed


def _cancel(airflow: Airflow, job: dict[str, Any]) -> None:
    with suppress(EoStatsError):  # it has just ended
        airflow.ask("PUT", f"backfills/{job['id']}/cancel")
    _stop_runs(airflow, job["dag_id"])


def _stop_runs(airflow: Airflow, dag: str) -> None:
    for run in list(airflow.every(f"dags/{dag}/dagRuns", "dag_runs", state=["queued", "running"], run_type="backfill")):
        airflow.ask("PATCH", run_path(dag, run["dag_run_id"]), {"state": "failed"})
