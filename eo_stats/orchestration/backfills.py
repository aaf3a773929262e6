"""Creating a backfill in Airflow, and following it to its end."""

import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, EoStatsError, InputError
from eo_stats.core.periods import Month
from eo_stats.core.settings import CURRENT_ONLY
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.client import ENDED, POLL_SECONDS, Airflow, draining, run_path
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
def _airflow(workspace: Workspace) -> Iterator[Airflow]:
    """Yield the deployment's Airflow, else that of `eo-stats up`, else one that lasts as long as the block."""
    if deployed := Airflow.deployed():
        yield deployed
    elif running := already_serving(workspace.home):
        yield Airflow(running[0], "admin", running[1])
    else:
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        with serving(workspace, port, None, [], schedule=False) as servers:
            yield Airflow(servers.airflow, "admin", servers.passwords["admin"])


def backfill(workspace: Workspace, product: str, months: list[Month], model: str | None = None) -> dict[Month, str]:
    """Produce some months in order, with one model version, and return the reason of each that failed."""
    if model:  # a misspelt name must not fail each month in turn
        from eo_stats.models.registry import Registry

        Registry.of(workspace).resolve(model)
    with _airflow(workspace) as airflow:
        job = _create(airflow, airflow.dag(workspace.home, product), months, model)
        try:
            return _follow(airflow, job)
        except KeyboardInterrupt:
            _cancel(airflow, job)
            raise


def _create(airflow: Airflow, dag: dict[str, Any], months: list[Month], model: str | None) -> dict[str, Any]:
    for job in airflow.every("backfills", "backfills", dag_id=dag["dag_id"]):
        if job["completed_at"]:
            continue
        # The scheduler takes up to half a minute to notice that one has ended.
        if all(run["dag_run_state"] in (None, *ENDED) for run in _runs(airflow, job)):
            _cancel(airflow, job)
            continue
        first, last, pinned = job["from_date"][:7], job["to_date"][:7], (job["dag_run_conf"] or {}).get("model")
        if (first, last, pinned) != (str(months[0]), str(months[-1]), model):
            raise InputError(
                f"{dag['dag_id']} is still being backfilled from {first} to {last}{f' with {pinned}' * bool(pinned)}. "
                "Give the same command as then to follow it; Ctrl-C then cancels it."
            )
        progress.done("This backfill was already under way.")
        return job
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
    runs = airflow.every(f"backfills/{job['id']}/dag_runs", "backfill_dag_runs")
    return sorted(runs, key=lambda run: run["logical_date"])


def _follow(airflow: Airflow, job: dict[str, Any]) -> dict[Month, str]:
    failed, runs = {}, _runs(airflow, job)
    for place, run in enumerate(runs, 1):
        month, names = Month.parse(run["logical_date"][:7]), (job["dag_id"], run["dag_run_id"])
        title = f"{month} ({place} of {len(runs)})"
        if run["dag_run_id"] is None:
            failed[month] = "Another run of this month was under way. Backfill it again when that has ended."
        else:
            while (state := airflow.ask("GET", run_path(*names))["state"]) not in ENDED:
                progress.doing(f"{title}: {airflow.activity(*names)}")
                time.sleep(POLL_SECONDS)
            if state == "failed":
                failed[month] = airflow.cause(*names)
        progress.done(f"{title}: {failed.get(month, 'done.')}")
    return failed


def _cancel(airflow: Airflow, job: dict[str, Any]) -> None:
    with suppress(EoStatsError):  # it has just ended
        airflow.ask("PUT", f"backfills/{job['id']}/cancel")
    for run in _runs(airflow, job):
        if run["dag_run_state"] == "running":
            airflow.ask("PATCH", run_path(job["dag_id"], run["dag_run_id"]), {"state": "failed"})
