"""Creates the pools from inside Airflow's scheduler, which would otherwise never start a task that names one."""

from typing import Any

from airflow.listeners import hookimpl


@hookimpl
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    """Create a DAG's pools in the transaction that starts its run. One that exists stays as its users set it."""
    dag = dag_run.get_dag()
    if "eo-stats" not in dag.tags:
        return
    from airflow.models.pool import Pool
    from sqlalchemy import select
    from sqlalchemy.orm import object_session

    from eo_stats.orchestration.pools import first_slots

    session: Any = object_session(dag_run)
    for name in {task.pool for task in dag.tasks} - set(session.scalars(select(Pool.pool))):
        session.add(Pool(pool=name, slots=first_slots(name), description="Created by eo-stats", include_deferred=False))
    session.flush()  # for the next run that this transaction starts
