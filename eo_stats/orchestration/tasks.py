"""What the DAGs' tasks do: open the workspace, call a step, and pass on a key.

Imports are inside the functions, since Airflow parses this module every half minute.
"""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from eo_stats.core import progress
from eo_stats.core.workspace import product_key
from eo_stats.orchestration.context import asked_period, context, dag_run, run_folder, run_period, run_workspace
from eo_stats.orchestration.guard import guarded, require_running

if TYPE_CHECKING:
    from eo_stats.products.plan import Plan
    from eo_stats.products.steps import Steps

_PLANNED = "planned"


def _open(plan_key: str) -> "Plan":
    from eo_stats.products.plan import Plan

    return Plan.resume(run_folder(), plan_key)


def _steps(plan: "Plan") -> "Steps":
    from eo_stats.products.steps import STEPS

    return STEPS[plan.product]


@guarded
def wait_for_scenes() -> bool:
    """Tell whether the providers have had their time to process the month's last scenes. Only the schedule waits."""
    if dag_run().run_type != "scheduled":
        return True
    due = dag_run().data_interval_end + timedelta(days=run_workspace().settings.schedule.wait_days)
    progress.doing(f"Late scenes are awaited until {due:%Y-%m-%d %H:%M} UTC")
    return datetime.now(UTC) >= due


@guarded
def find_late_scenes(product: str) -> list[dict[str, Any]]:
    """Return the parameters of a run for each recent month whose scenes have changed. Only the schedule revises."""
    if dag_run().run_type != "scheduled":
        return []
    from eo_stats.products.late_scenes import months_to_revise

    return [{"period": str(month)} for month in months_to_revise(run_workspace(), product, run_period())]


@guarded
def find_imagery(product: str) -> str:
    """Plan the run: the territory, its tiles, and their scenes."""
    from eo_stats.products.plan import make_plan

    context()["ti"].xcom_push(_PLANNED, time.time())
    return make_plan(run_workspace(), product, run_period()).key


@guarded
def find_training_imagery() -> str:
    """Plan a training: its area, its tiles, and their scenes."""
    from eo_stats.products.training import plan_training

    return plan_training(run_workspace(), product_key(context()["params"]["product"]), asked_period()).key


@guarded
def train(plan: str, batches: Sequence[str]) -> str:
    """Train a model and register it, and return its version."""
    from eo_stats.models.registry import Registry
    from eo_stats.products.training import train_product

    opened, parameters = _open(plan), context()["params"]
    registry = Registry.of(opened.workspace)
    asked = {key: parameters[key] for key in ("name", "architecture", "base", "steps", "seed")}
    version = train_product(opened, registry, list(batches), asked)
    progress.done(registry.card(version).summary(version.label))
    return version.label


@guarded
def list_batches(plan: str) -> list[int]:
    """Number the batches of tiles."""
    return _open(plan).batches()


@guarded
def composite(plan: str, batch: int) -> str:
    """Mask, composite and store a batch of tiles."""
    from eo_stats.products.imagery import composite_batch

    return composite_batch(_open(plan), batch)


@guarded
def check_coverage(plan: str, batches: Sequence[str]) -> str:
    """Catalogue the tiles, and stop if they show too little of the territory."""
    from eo_stats.products.imagery import check_imagery

    return check_imagery(_open(plan), list(batches))


@guarded
def resolve_model(plan: str) -> str:
    """Fix the model version for the whole run, training a first one if there is none."""
    from eo_stats.products import champion

    asked = context()["params"]
    return champion.resolve_model(_open(plan), asked["model"], asked["backfill"])


@guarded
def predict(plan: str, imagery: str, model: str, batch: int) -> str:
    """Run the model over a batch of tiles."""
    from eo_stats.products.champion import Model, explaining_kept_model

    opened = _open(plan)
    with explaining_kept_model(opened, Model(opened.store, model).facts):
        return _steps(opened).predict(opened, imagery, model, batch)


@guarded
def merge(plan: str, imagery: str, model: str, batches: Sequence[str]) -> str:
    """Put the tiles' results together."""
    opened = _open(plan)
    return _steps(opened).merge(opened, imagery, model, list(batches))


@guarded
def observe(plan: str, merged: str) -> str:
    """Set the model's results against what is known of the ground: the sample's labels, or the cadastre."""
    opened = _open(plan)
    return _steps(opened).observe(opened, merged)


@guarded
def estimate(plan: str, merged: str, observed: str) -> str:
    """Compute the indicators and their standard errors."""
    opened = _open(plan)
    return _steps(opened).estimate(opened, merged, observed)


@guarded
def publish(plan: str, results: str) -> str:
    """Publish a new vintage, unless nothing has changed."""
    from eo_stats.products.results import publish as publish_results

    opened = _open(plan)
    planned = context()["ti"].xcom_pull("preprocessing.find_imagery", key=_PLANNED)
    vintage = publish_results(opened, results, dag_run().run_id, planned, confirm=require_running)
    where = {"period": str(opened.period), "vintage": vintage.number, "folder": opened.store.href(vintage.key)}
    context()["outlet_events"][context()["outlets"][0]].extra = where
    return vintage.key


@guarded
def find_labelled_imagery() -> str:
    """Plan a comparison: the month of its sample, its tiles, and their scenes."""
    from eo_stats.products.candidates import labelled_period
    from eo_stats.products.plan import make_plan

    workspace, product = run_workspace(), context()["params"]["product"]
    return make_plan(workspace, product, asked_period() or labelled_period(workspace, product)).key


@guarded
def resolve_candidates(plan: str) -> list[str]:
    """Fix the versions and the maps to compare."""
    from eo_stats.products.candidates import keep_candidates

    asked = context()["params"]
    return keep_candidates(_open(plan), asked["models"] or [], asked["crosswalk"])


@guarded
def predict_each(plan: str, imagery: str, models: Sequence[str], batch: int) -> list[str]:
    """Run each model over a batch of tiles."""
    opened = _open(plan)
    return [_steps(opened).predict(opened, imagery, model, batch) for model in models]


@guarded
def compare(plan: str, imagery: str, models: Sequence[str], batches: Sequence[Sequence[str]]) -> int:
    """Score the models on the sample, and return the comparison's number."""
    from eo_stats.products import comparison

    opened, by_model = _open(plan), zip(*batches, strict=True)
    merged = [_steps(opened).merge(opened, imagery, model, keys) for model, keys in zip(models, by_model, strict=True)]
    return comparison.compare(opened, merged, dag_run().run_id)["number"]
