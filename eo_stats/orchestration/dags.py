"""The shapes of the DAGs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow import sdk
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, Param, TaskGroup, get_parsing_context

from eo_stats.core import families
from eo_stats.core.deployment import dag_id, folders
from eo_stats.core.errors import ConfigError
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration import tasks
from eo_stats.orchestration.local import RETRIES_VARIABLE
from eo_stats.orchestration.notifications import notify
from eo_stats.orchestration.pools import number, on_gpu, pools_for
from eo_stats.pipeline import flows, stages
from eo_stats.pipeline.flows import Stage
from eo_stats.pipeline.product import Product, all_products, product_named, set_up
from eo_stats.pipeline.resources import Pools

# Its annotations do not allow for passing one task's result to the next.
task: Any = sdk.task


def _text(description: str) -> Param:
    return Param(None, type=["null", "string"], description=description)


def _choice(products: Sequence[Product]) -> Param:
    return Param(products[0].key, enum=[product.key for product in products])


def publication_asset(dag: str) -> Asset:
    """Return the asset whose events are a DAG's publications."""
    return Asset(f"eo-stats/{dag}", group="publication")


def new_dag(territory: str, name: str, **options: Any) -> DAG:
    """Return an empty DAG. Retries, time-outs and the failure notification are set here alone."""
    defaults = {
        "retries": number(RETRIES_VARIABLE, 3),
        "retry_delay": timedelta(seconds=number("EO_STATS_RETRY_SECONDS", 120)),
        "retry_exponential_backoff": 2.0,
        "execution_timeout": timedelta(hours=number("EO_STATS_TASK_HOURS", 20)),
    }
    tags = ["eo-stats", territory] if territory else ["eo-stats"]
    return DAG(dag_id(territory, name), default_args=defaults, on_failure_callback=notify, tags=tags, **options)


class _Wiring:
    """Declares each stage of a flow as a task of a DAG."""

    def __init__(self, dag: DAG, pools: Pools, product: Product, *, fixed: bool = False) -> None:
        """The product names the tasks. Unless it is `fixed`, each run takes the one in its parameters."""
        self._product = product
        self._fixed = fixed
        self._groups: dict[str, TaskGroup] = {}
        #: What the tasks that take no result wait for.
        self.start: Any = None
        asset = publication_asset(dag.dag_id)
        self._placed: dict[Stage, tuple[str, dict[str, Any]]] = {
            tasks.wait_for_inputs: ("preprocessing", {}),
            stages.plan_run: ("preprocessing", {"pool": pools.search}),
            stages.plan_training: ("preprocessing", {"pool": pools.search}),
            stages.plan_comparison: ("preprocessing", {"pool": pools.search}),
            stages.list_batches: ("preprocessing", {}),
            stages.prepare: ("preprocessing", {"pool": pools.inputs}),
            stages.check: ("preprocessing", {}),
            stages.resolve_model: ("analysis", on_gpu()),
            stages.resolve_candidates: ("analysis", {}),
            stages.train: ("analysis", on_gpu()),
            stages.predict: ("analysis", on_gpu()),
            stages.predict_each: ("analysis", on_gpu()),
            stages.merge: ("analysis", {}),
            stages.observe: ("evaluation", {"pool": pools.layers}),
            stages.estimate: ("evaluation", {"pool": pools.layers}),
            stages.publish: ("evaluation", {"outlets": [asset]}),
            stages.compare: ("evaluation", on_gpu()),
            tasks.find_revisions: ("evaluation", {"pool": pools.search}),
        }

    def group(self, name: str) -> TaskGroup:
        if name not in self._groups:
            self._groups[name] = TaskGroup(name)
        return self._groups[name]

    def declare(self, stage: Stage, decorator: Any = task) -> Any:
        group, options = self._placed[stage]
        name = tasks.task_id(self._product, stage.__name__)
        work = tasks.as_task(stage, name, self._product if self._fixed else None)
        return decorator(task_id=name, task_group=self.group(group), **options)(work)

    def run(self, stage: Stage, *, after: Any = None, **results: Any) -> Any:
        result = self.declare(stage)(**results)
        earlier = self.start if after is None and not results else after
        if earlier is not None:
            earlier >> result
        return result

    def run_each(self, stage: Stage, batches: Any, /, **results: Any) -> Any:
        return self.declare(stage).partial(**results).expand(batch=batches)


def _dags(name: str, product: Product | None = None, **options: Any) -> Iterator[tuple[DAG, Pools]]:
    """Yield an empty DAG for each territory."""
    for territory, folder in folders().items():
        # A task parses the file again, and needs only its own DAG.
        if get_parsing_context().dag_id not in (None, dag_id(territory, name)):
            continue
        try:
            workspace = Workspace.open(folder)
        except ConfigError:
            workspace = None  # its tasks will say why
        unused = workspace and product and product not in set_up(workspace)
        if territory and unused:
            continue
        # It stays, so that the product can be run as soon as the settings have it.
        own = options | {"schedule": None} if unused else options
        dag = new_dag(territory, name, **own)
        with dag:
            yield dag, pools_for(workspace, product)


def product_dags(key: str) -> Iterator[DAG]:
    """Yield a product's monthly DAG, for each territory."""
    product = product_named(key)
    for dag, pools in _dags(
        product.key,
        product,
        description=product.description,
        # A bare cron string would date each run by the month in which it fires, not the one that it covers.
        schedule=CronDataIntervalTimetable("0 0 1 * *", timezone="UTC"),
        start_date=datetime(1984, 1, 1, tzinfo=UTC),
        catchup=False,
        # More than one, or the run that waits for its scenes would hold up the others for days.
        max_active_runs=3,
        params={
            "period": _text("The month of a manual run, as in 2024-06."),
            "model": _text("As in land-cover/2. By default, the champion; but a published month keeps its model."),
            "reason": _text("Why the month is run again. It is published with the new vintage."),
            "annual": Param(False, type="boolean", description="Also publish the table of the month's year."),
            "backfill": _text("Runs that give the same text use one version for the months not yet published."),
        },
    ):
        wiring = _Wiring(dag, pools, product, fixed=True)
        # Between two looks at the date, it holds no worker.
        sensor = partial(task.sensor, mode="reschedule", poke_interval=3600, timeout=timedelta(days=90))
        wiring.start = wiring.declare(tasks.wait_for_inputs, sensor)()
        flows.production(wiring)
        late = wiring.run(tasks.find_revisions)
        with wiring.group("evaluation"):
            revise: Any = TriggerDagRunOperator.partial(task_id="revise", trigger_dag_id=dag.dag_id, logical_date=None)
            revise.expand(conf=late)
        yield dag


def training_dags() -> Iterator[DAG]:
    """Yield the DAG that trains on demand, for each territory. A retry resumes from the last checkpoint."""
    products = all_products()
    params = {
        "product": _choice(products),
        "period": _text("The month of the imagery. By default, training.period."),
        "name": _text("The name to register it under. By default, the product's model."),
        "architecture": _text("By default, training.architecture."),
        "base": _text("A version to fine-tune, as in land-cover/2."),
        "steps": Param(None, type=["null", "integer"], minimum=1),
        "seed": Param(None, type=["null", "integer"], minimum=0),
    }
    description = "Train a product's model, without making it the champion"
    for dag, pools in _dags("train_model", description=description, params=params, is_paused_upon_creation=False):
        flows.training(_Wiring(dag, pools, products[0]))
        yield dag


def comparison_dags() -> Iterator[DAG]:
    """Yield the DAG that compares models on demand, for each territory."""
    products = [product for product in all_products() if product.comparable]
    params = {
        "product": _choice(products),
        "models": Param([], type="array", description="Versions, or maps of land_use.maps. The first is the baseline."),
        "period": _text("By default, the latest month that has labels."),
        "crosswalk": _text("For a map that is given as a file."),
    }
    description = "Compare models on the same probability sample"
    for dag, pools in _dags("compare_models", description=description, params=params, is_paused_upon_creation=False):
        flows.comparison(_Wiring(dag, pools, products[0]))
        yield dag


def added_dags() -> Iterator[DAG]:
    """Yield the monthly DAGs of the products that other packages add."""
    for product in families.added():
        yield from product_dags(product.key)
