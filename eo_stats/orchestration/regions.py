"""The DAGs that add up a deployment's territories whenever one of them publishes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow import sdk
from airflow.sdk import DAG, AssetAny, Param, get_parsing_context
from airflow.sdk.exceptions import AirflowSkipException

from eo_stats.core import progress
from eo_stats.core.deployment import dag_id
from eo_stats.core.errors import ConfigError, InputError
from eo_stats.core.periods import Period, parse_period
from eo_stats.core.workspace import Workspace
from eo_stats.orchestration.context import context, dag_run
from eo_stats.orchestration.dags import new_dag, publication_asset
from eo_stats.orchestration.guard import guarded
from eo_stats.pipeline.combination.regions import deployed_regions
from eo_stats.pipeline.product import Product, all_products

task: Any = sdk.task


def region_dags() -> Iterator[DAG]:
    """Yield a DAG for each region, and each product that all its territories have."""
    for region, (_, homes) in deployed_regions().items():
        products = all_products()
        if (get_parsing_context().dag_id or f"{region}.").rpartition(".")[0] != region:
            continue
        for home in homes.values():
            with suppress(ConfigError):  # its own tasks will say why
                have = Workspace.open(home).settings.products
                products = [product for product in products if product.key in have]
        for product in products:
            # Any one, and not all: a revision in a single territory changes the sum.
            schedule = AssetAny(*(publication_asset(dag_id(territory, product.key)) for territory in homes))
            params = {
                "period": Param(None, type=["null", "string"], description="The month or the year of a manual run."),
                "reason": Param(None, type=["null", "string"], description="It is published with the new vintage."),
            }
            description = f"Add up {product.name} over {len(homes)} territories"
            dag = new_dag(
                region, product.key, description=description, schedule=schedule, params=params, max_active_runs=1
            )
            with dag:
                task(task_id="combine", outlets=[publication_asset(dag.dag_id)])(_as_task(region, product))()
            yield dag


def _as_task(region: str, product: Product) -> Any:
    def combine() -> list[str]:
        """Add up each period that has been announced, if every territory has it."""
        return _combine(region, product)

    return guarded(combine, None)


def _periods() -> list[Period]:
    if asked := context()["params"]["period"]:
        return [parse_period(asked)]
    events = [event.extra for own in context()["triggering_asset_events"].values() for event in own]
    texts = {text for event in events if "period" in event for text in (event["period"], *event.get("years", ()))}
    if not texts:
        raise InputError("This run has no period. Trigger it with the parameter 'period', as in 2024-06.")
    return [parse_period(text) for text in sorted(texts)]


def _combine(key: str, product: Product) -> list[str]:
    from eo_stats.pipeline.combination.combine import Combination, withdraw_from_sums
    from eo_stats.pipeline.combination.parts import NotPublishedError
    from eo_stats.publication.records import authored

    settings, homes = deployed_regions()[key]
    region = settings.open(list(homes.values()), next(iter(homes.values())).parent)
    record = authored(dag_run().run_id, context()["params"]["reason"])
    published = []
    for period in _periods():
        try:
            published.append(Combination.of(region, product, period).publish(record))
        except NotPublishedError as error:
            if context()["params"]["period"]:
                raise
            progress.done(f"Waiting: {error}")
    if not published:
        # A territory's new month may have made it withdraw figures from its earlier ones.
        withdraw_from_sums(region, product)
        raise AirflowSkipException("Some territories have not published yet.")
    periods = [str(vintage.covers) for vintage in published]
    context()["outlet_events"][context()["outlets"][0]].extra = {"periods": periods}
    return periods
