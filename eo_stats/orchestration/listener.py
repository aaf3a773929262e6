"""Creates the pools from inside Airflow's scheduler, which would otherwise never start a task that names one."""

from typing import Any

from airflow.listeners import hookimpl


def _create_pools(session: Any) -> None:
    from airflow.models.pool import Pool
    from sqlalchemy import select

    from eo_stats.orchestration.limits import wanted_pools

    # One that exists is left as its users have set it.
    known = set(session.scalars(select(Pool.pool)))
    for name, slots in wanted_pools().items():
        if name not in known:
            session.add(Pool(pool=name, slots=slots, description="Created by eo-stats", include_deferred=False))


@hookimpl
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    """Create them in the transaction that starts a run, since a territory or a source may be new."""
    from sqlalchemy.orm import object_session

    if "eo-stats" in dag_run.get_dag().tags:
        _create_pools(object_session(dag_run))
