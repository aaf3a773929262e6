"""All that is done to Airflow's database.

Only the holder of a workspace's lock may call these, apart from `create_pools`. Airflow's tables are not public, and
pyproject.toml caps its release because of them: its REST API needs a server, and no command does these things.
"""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import airflow
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, JobState, State
from sqlalchemy import select, update
from sqlalchemy.orm import object_session

from eo_stats.core import progress
from eo_stats.orchestration.local import COMMAND_PREFIX, LAUNCHER


def prepare(home: Path) -> None:
    """Create or upgrade the database, and clear up after whatever drove it last."""
    marker = home / "migrated"
    if not (home / "airflow.db").exists() or not marker.exists() or marker.read_text() != airflow.__version__:
        progress.doing("Preparing Airflow's database")
        _command("db", "migrate")
        marker.write_text(airflow.__version__)
    end_abandoned_runs()
    if not (marker := home / "pauses-are-the-users").exists():
        _undo_old_pauses()
        marker.touch()


def register_dags() -> None:
    """Record the DAGs now, so that they can be triggered as soon as the servers answer."""
    _command("dags", "reserialize")


def _command(*arguments: str) -> None:
    subprocess.run([*LAUNCHER, "airflow", *arguments], stdin=subprocess.DEVNULL, check=True)


def create_pools(dag_run: Any, names: set[str], slots: Callable[[str], int]) -> None:
    """Create pools in the scheduler's transaction that starts a run. One that exists stays as its users set it.

    Args:
        dag_run: The run, as the scheduler gives it to a listener.
        names: The pools that its tasks need.
        slots: Gives the size of a new pool, from its name.
    """
    from airflow.models.pool import Pool

    session: Any = object_session(dag_run)
    for name in names - set(session.scalars(select(Pool.pool))):
        session.add(Pool(pool=name, slots=slots(name), description="Created by eo-stats", include_deferred=False))
    session.flush()  # for the next run that this transaction starts


def end_abandoned_runs() -> None:
    """Fail the runs of commands that are gone. Those of the schedule and of the pages are left to go on."""
    from airflow.jobs.job import Job
    from airflow.models import DagRun
    from airflow.utils.types import DagRunTriggeredByType, DagRunType

    with create_session() as session:
        for run in session.scalars(select(DagRun).where(DagRun.state.in_(State.unfinished_dr_states))).all():
            if (
                run.triggered_by == DagRunTriggeredByType.TEST  # the driver's
                or run.run_id.startswith(COMMAND_PREFIX)
                or (run.run_type == DagRunType.BACKFILL_JOB and (run.conf or {}).get("backfill"))  # of release 0.3.0
            ):
                for task in run.get_task_instances(session=session):
                    if task.state not in State.finished:
                        task.set_state(State.FAILED if task.state == State.RUNNING else State.SKIPPED, session=session)
                run.set_state(DagRunState.FAILED)
        # The next scheduler then starts the last one's tasks again at once, and not after five minutes.
        session.execute(update(Job).where(Job.state == JobState.RUNNING).values(state=JobState.FAILED))


def _undo_old_pauses() -> None:
    """Unpause what release 0.3.0 paused by itself. Airflow's audit log tells which pauses were a user's."""
    from airflow.models import DagModel, Log

    with create_session() as session:
        for dag in session.scalars(select(DagModel).where(DagModel.is_paused | DagModel.is_draining)).all():
            changes = select(Log).where(
                Log.dag_id == dag.dag_id, Log.event.in_(["patch_dag", "cli_dag_pause", "cli_dag_unpause"])
            )
            last = session.scalars(changes.order_by(Log.id.desc())).first()
            if last is None or not _is_a_pause(last.event, json.loads(last.extra or "{}")):
                dag.is_paused = False
                dag.is_draining = False


def _is_a_pause(event: str, request: dict[str, object]) -> bool:
    asked = request.get("is_paused") is True or request.get("scheduling_state") in ("paused", "draining")
    return asked or event == "cli_dag_pause"
