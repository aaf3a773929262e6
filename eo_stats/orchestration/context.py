"""What a task knows of the run that it is part of."""

from pathlib import Path
from typing import Any

from airflow.sdk import get_current_context

from eo_stats.core.deployment import folders, open_workspace
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace


def context() -> Any:
    """Return Airflow's context of the task."""
    return get_current_context()


def dag_run() -> Any:
    """Return the run, as it was when the task started."""
    return context()["dag_run"]


def _territory() -> str:
    return dag_run().dag_id.rpartition(".")[0]


def run_workspace() -> Workspace:
    """Return the workspace that the run's DAG serves, with its settings as they are now."""
    return open_workspace(_territory())


def run_folder() -> Path:
    """Return that workspace's folder, without reading its settings."""
    return folders().get(_territory()) or run_workspace().home  # which says what is missing


def asked_period() -> Month | None:
    """Return the month in the run's parameters."""
    asked = context()["params"]["period"]
    return Month.parse(asked).require_ended() if asked else None


def run_period() -> Month:
    """Return the month that a run produces: that of its logical date, unless it is manual and asks for another.

    The timetable puts a scheduled run's logical date at the start of its month. The data interval
    is no guide, since Airflow gives a manual run the interval before its date.
    """
    run = dag_run()
    if run.run_type not in ("scheduled", "backfill") and (asked := asked_period()):
        return asked
    if run.logical_date is None:
        raise InputError("This run has no month. Trigger it with the parameter 'period', as in 2024-06.")
    return Month.of(run.logical_date).require_ended()
