"""The shapes of the DAGs."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow import sdk
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, Param, TaskGroup, get_parsing_context

from eo_stats.core.deployment import dag_id, folders
from eo_stats.core.errors import ConfigError
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import tasks
from eo_stats.orchestration.limits import Pools, number, on_gpu
from eo_stats.orchestration.local import RETRIES_VARIABLE
from eo_stats.orchestration.notices import notify

# Its annotations do not allow for passing one task's result to the next.
task: Any = sdk.task


def _text(description: str) -> Param:
    return Param(None, type=["null", "string"], description=description)


def _dags(name: str, product: str | None = None, **options: Any) -> Iterator[tuple[DAG, Pools]]:
    """Yield an empty DAG for each territory. Retries, time-outs and the notice of a failure are set here alone."""
    for territory, folder in folders().items():
        # A task parses the file again, and needs only its own DAG.
        if get_parsing_context().dag_id not in (None, dag_id(territory, name)):
            continue
        try:
            settings = Workspace.open(folder).settings
        except ConfigError:
            settings = None  # its tasks will say why
        unused = settings and product and product not in settings.products
        if territory and unused:
            continue
        # It stays, so that the product can be run as soon as the settings have it.
        own = options | {"schedule": None} if unused else options
        defaults = {
            "retries": number(RETRIES_VARIABLE, 3),
            "retry_delay": timedelta(seconds=number("EO_STATS_RETRY_SECONDS", 120)),
            "retry_exponential_backoff": 2.0,
            "execution_timeout": timedelta(hours=number("EO_STATS_TASK_HOURS", 20)),
        }
        tags = ["eo-stats", territory] if territory else ["eo-stats"]
        dag = DAG(dag_id(territory, name), default_args=defaults, on_failure_callback=notify, tags=tags, **own)
        with dag:
            yield dag, Pools.of(settings, product)


def _composites(plan: Any, pools: Pools) -> tuple[Any, Any]:
    batches = task(tasks.list_batches)(plan)
    return batches, task(tasks.composite, pool=pools.pixels).partial(plan=plan).expand(batch=batches)


def product_dags(product: str, description: str, prediction: str, observation: str = "sample") -> Iterator[DAG]:
    """Yield a product's monthly DAG, for each territory.

    Args:
        product: Its name, which is also the DAG's.
        description: For Airflow's pages.
        prediction: The name of the task that runs the model.
        observation: That of the task that sets its results against the ground.
    """
    for dag, pools in _dags(
        product,
        product,
        description=description,
        # A bare cron string would date each run by the month in which it fires, not the one that it covers.
        schedule=CronDataIntervalTimetable("0 0 1 * *", timezone="UTC"),
        start_date=datetime(1984, 1, 1, tzinfo=UTC),
        catchup=False,
        # More than one, or the run that waits for its scenes would hold up the others for days.
        max_active_runs=3,
        params={
            "period": _text("The month of a manual run, as in 2024-06."),
            "model": _text("As in land-cover/2. By default, the champion; but a published month keeps its model."),
            "backfill": _text("Runs that give the same text use one version for the months not yet published."),
        },
    ):
        with TaskGroup("preprocessing"):
            # Between two looks at the date, it holds no worker.
            due = task.sensor(mode="reschedule", poke_interval=3600, timeout=timedelta(days=90))(
                tasks.wait_for_scenes
            )()
            plan = due >> task(tasks.find_imagery, pool=pools.search)(product)
            batches, tiles = _composites(plan, pools)
            imagery = task(tasks.check_coverage)(plan, tiles)
        with TaskGroup("analysis"):
            model = imagery >> task(tasks.resolve_model, **on_gpu())(plan)
            predict = task(tasks.predict, task_id=prediction, **on_gpu())
            predicted = predict.partial(plan=plan, imagery=imagery, model=model).expand(batch=batches)
            merged = task(tasks.merge)(plan, imagery, model, predicted)
        with TaskGroup("evaluation"):
            observed = task(tasks.observe, task_id=observation, pool=pools.layers)(plan, merged)
            results = task(tasks.estimate, pool=pools.layers)(plan, merged, observed)
            task(tasks.publish, outlets=[Asset(f"eo-stats/{dag.dag_id}", group="publication")])(plan, results)
            late = due >> task(tasks.find_late_scenes, pool=pools.search)(product)
            revise: Any = TriggerDagRunOperator.partial(task_id="revise", trigger_dag_id=dag.dag_id, logical_date=None)
            revise.expand(conf=late)
        yield dag


def training_dags() -> Iterator[DAG]:
    """Yield the DAG that trains on demand, for each territory. A retry resumes from the last checkpoint."""
    params = {
        "product": Param("land_use", enum=["land_use", "orchards", "cadastre"]),
        "period": _text("The month of the imagery. By default, training.period."),
        "name": _text("The name to register it under. By default, the product's model."),
        "architecture": _text("By default, training.architecture."),
        "base": _text("A version to fine-tune, as in land-cover/2."),
        "steps": Param(None, type=["null", "integer"], minimum=1),
        "seed": Param(None, type=["null", "integer"], minimum=0),
    }
    description = "Train a product's model, without making it the champion"
    for dag, pools in _dags("train_model", description=description, params=params, is_paused_upon_creation=False):
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_training_imagery, pool=pools.search)()
            tiles = _composites(plan, pools)[1]
        with TaskGroup("analysis"):
            task(tasks.train, **on_gpu())(plan, tiles)
        yield dag


def comparison_dags() -> Iterator[DAG]:
    """Yield the DAG that compares models on demand, for each territory."""
    params = {
        "product": Param("land_use", enum=["land_use", "orchards"]),
        "models": Param([], type="array", description="Versions, or maps of land_use.maps. The first is the baseline."),
        "period": _text("By default, the latest month that has labels."),
        "crosswalk": _text("For a map that is given as a file."),
    }
    description = "Compare models on the same probability sample"
    for dag, pools in _dags("compare_models", description=description, params=params, is_paused_upon_creation=False):
        with TaskGroup("preprocessing"):
            plan = task(tasks.find_labelled_imagery, pool=pools.search)()
            batches, tiles = _composites(plan, pools)
            imagery = task(tasks.check_coverage)(plan, tiles)
        with TaskGroup("analysis"):
            models = task(tasks.resolve_candidates)(plan)
            models >> batches  # a misspelt name fails before any pixel is read
            predict = task(tasks.predict_each, **on_gpu()).partial(plan=plan, imagery=imagery, models=models)
            predicted = predict.expand(batch=batches)
        with TaskGroup("evaluation"):
            task(tasks.compare, **on_gpu())(plan, imagery, models, predicted)
        yield dag
