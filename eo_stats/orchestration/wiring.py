"""The shape that every product's DAG has."""

import os
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow import sdk
from airflow.sdk import DAG, CronDataIntervalTimetable, Param, TaskGroup

from eo_stats.orchestration import tasks
from eo_stats.orchestration.local import RETRIES_VARIABLE

# Its annotations do not allow for passing one task's result to the next.
task: Any = sdk.task


def product_dag(product: str, description: str, prediction: str) -> DAG:
    """Return a product's monthly DAG.

    Args:
        product: Its name, which is also the DAG's.
        description: For Airflow's pages.
        prediction: The name of the task that runs the model.
    """
    with DAG(
        product,
        description=description,
        # A bare cron string would date each run by the month in which it fires, not the one that it covers.
        schedule=CronDataIntervalTimetable("0 0 1 * *", timezone="UTC"),
        start_date=datetime(1984, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        default_args={
            "retries": int(os.environ.get(RETRIES_VARIABLE, 3)),
            "retry_delay": timedelta(minutes=2),
            "retry_exponential_backoff": 2.0,
        },
        params={"period": Param(None, type=["null", "string"], description="The month to produce, as in 2024-06.")},
        tags=["eo-stats"],
    ) as dag:
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_imagery)(product)
            batches = task(tasks.list_batches)(plan)
            imagery = task(tasks.check_coverage)(plan, task(tasks.composite).partial(plan=plan).expand(batch=batches))
        with TaskGroup("analysis"):
            model = task(tasks.resolve_model)(plan)
            imagery >> model
            predicted = task(tasks.predict, task_id=prediction).partial(plan=plan, imagery=imagery, model=model)
            merged = task(tasks.merge)(plan, imagery, model, predicted.expand(batch=batches))
        with TaskGroup("evaluation"):
            results = task(tasks.estimate)(plan, merged, task(tasks.sample)(plan, merged))
            task(tasks.publish)(plan, results)
    return dag
