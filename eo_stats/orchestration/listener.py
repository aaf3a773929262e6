"""Creates the pools from inside Airflow's scheduler, which would otherwise never start a task that names one."""

from typing import Any

from airflow.listeners import hookimpl


@hookimpl
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    """Create the pools that a DAG lacks when its run starts."""
    dag = dag_run.get_dag()
    if "eo-stats" not in dag.tags:
        return
    from eo_stats.orchestration.database import create_pools
    from eo_stats.orchestration.pools import first_slots

    create_pools(dag_run, {task.pool for task in dag.tasks}, first_slots)
