"""The shapes of the DAGs."""

import os
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow import sdk
from airflow.sdk import DAG, CronDataIntervalTimetable, Param, TaskGroup

from eo_stats.orchestration import tasks
from eo_stats.orchestration.local import RETRIES_VARIABLE

# Its annotations do not allow for passing one task's result to the next.
task: Any = sdk.task


def _defaults() -> dict[str, Any]:
    return {
        "retries": int(os.environ.get(RETRIES_VARIABLE, 3)),
        "retry_delay": timedelta(minutes=2),
        "retry_exponential_backoff": 2.0,
    }


def _imagery(plan: Any) -> tuple[Any, Any]:
    batches = task(tasks.list_batches)(plan)
    return batches, task(tasks.check_coverage)(plan, task(tasks.composite).partial(plan=plan).expand(batch=batches))


def product_dag(product: str, description: str, prediction: str, observation: str = "sample") -> DAG:
    """Return a product's monthly DAG.

    Args:
        product: Its name, which is also the DAG's.
        description: For Airflow's pages.
        prediction: The name of the task that runs the model.
        observation: That of the task that sets its results against the ground.
    """
    with DAG(
        product,
        description=description,
        # A bare cron string would date each run by the month in which it fires, not the one that it covers.
        schedule=CronDataIntervalTimetable("0 0 1 * *", timezone="UTC"),
        start_date=datetime(1984, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        default_args=_defaults(),
        params={"period": Param(None, type=["null", "string"], description="The month to produce, as in 2024-06.")},
        tags=["eo-stats"],
    ) as dag:
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_imagery)(product)
            batches, imagery = _imagery(plan)
        with TaskGroup("analysis"):
            model = task(tasks.resolve_model)(plan)
            imagery >> model
            predicted = task(tasks.predict, task_id=prediction).partial(plan=plan, imagery=imagery, model=model)
            merged = task(tasks.merge)(plan, imagery, model, predicted.expand(batch=batches))
        with TaskGroup("evaluation"):
            results = task(tasks.estimate)(plan, merged, task(tasks.observe, task_id=observation)(plan, merged))
            task(tasks.publish)(plan, results)
    return dag


def training_dag() -> DAG:
    """Return the DAG that trains on demand. A retry resumes from the last checkpoint."""
    texts = {
        "period": "The month of the imagery. By default, training.period.",
        "name": "The name to register it under. By default, the product's model.",
        "architecture": "By default, training.architecture.",
        "base": "A version to fine-tune, as in land-cover/2.",
    }
    params = {
        "product": Param("land_use", enum=["land_use", "orchards", "cadastre"]),
        **{name: Param(None, type=["null", "string"], description=text) for name, text in texts.items()},
        "steps": Param(None, type=["null", "integer"], minimum=1),
        "seed": Param(None, type=["null", "integer"], minimum=0),
    }
    description = "Train a product's model, without making it the champion"
    with DAG("train_model", description=description, default_args=_defaults(), params=params, tags=["eo-stats"]) as dag:
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_training_imagery)()
            tiles = task(tasks.composite).partial(plan=plan).expand(batch=task(tasks.list_batches)(plan))
        with TaskGroup("analysis"):
            task(tasks.train)(plan, tiles)
    return dag


def comparison_dag() -> DAG:
    """Return the DAG that compares models on demand."""
    params = {
        "product": Param("land_use", enum=["land_use", "orchards"]),
        "models": Param([], type="array", description="Versions, or maps of land_use.maps. The first is the baseline."),
        "period": Param(None, type=["null", "string"], description="By default, the latest month that has labels."),
        "crosswalk": Param(None, type=["null", "string"], description="For a map that is given as a file."),
    }
    description = "Compare models on the same probability sample"
    with DAG(
        "compare_models", description=description, default_args=_defaults(), params=params, tags=["eo-stats"]
    ) as dag:
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_labelled_imagery)()
            batches, imagery = _imagery(plan)
        with TaskGroup("analysis"):
            models = task(tasks.resolve_candidates)(plan)
            models >> batches  # a misspelt name fails before any pixel is read
            predicted = (
                task(tasks.predict_each).partial(plan=plan, imagery=imagery, models=models).expand(batch=batches)
            )
        with TaskGroup("evaluation"):
            task(tasks.compare)(plan, imagery, models, predicted)
    return dag
