"""What the DAGs' tasks do: open the workspace, call a step, and pass on a key.

Imports are inside the functions, since Airflow parses this module every half minute.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError, InputError
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.periods import Month

if TYPE_CHECKING:
    from eo_stats.products.plan import Plan
    from eo_stats.products.steps import Steps

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _step(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Report a failure to whoever listens, and spare Airflow the retries that cannot help."""

    @functools.wraps(work)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        reuse_freed_memory()
        try:
            return work(*args, **kwargs)
        except EoStatsError as error:
            progress.tell("error", str(error))
            _hold(str(error))
            if error.transient:
                raise
            raise AirflowFailException(str(error)) from None
        except Exception as error:
            progress.tell("crash", f"{work.__name__} stopped on {type(error).__name__}: {error}")
            _hold(f"{work.__name__} stopped on {type(error).__name__}. The task's log has the details.")
            raise

    return guarded


def _hold(reason: str) -> None:
    """Keep the reason for the calendar, unless the month or the store is the very fault."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.products.holds import Holds

    with suppress(EoStatsError):
        workspace, run = Workspace.open(), _run()
        if run.dag_id in workspace.settings.products:
            period = period_of(get_current_context()["params"]["period"], run.logical_date)
            Holds(workspace.store, run.dag_id).record(period, reason, run.run_id)


def _run() -> Any:
    return get_current_context()["dag_run"]


def period_of(asked: str | None, logical_date: datetime | None) -> Month:
    """Return the month that a run produces: the one asked for, else that of its logical date.

    The timetable puts a scheduled run's logical date at the start of its month. The data interval
    is no guide, since Airflow gives a manual run the interval before its date.
    """
    if not asked and logical_date is None:
        raise InputError("This run has no month. Trigger it with the parameter 'period', as in 2024-06.")
    period = Month.parse(asked) if asked else Month.of(logical_date)  # type: ignore[arg-type]
    if period >= Month.of(datetime.now(UTC)):
        raise InputError(f"{period} has not ended yet. Give an earlier period.")
    return period


def _open(plan_key: str) -> "Plan":
    from eo_stats.core.workspace import Workspace
    from eo_stats.products.plan import Plan

    return Plan.load(Workspace.open(), plan_key)


def _steps(plan: "Plan") -> "Steps":
    from eo_stats.products.steps import STEPS

    return STEPS[plan.product]


@_step
def find_imagery(product: str) -> str:
    """Plan the run: the territory, its tiles, and their scenes."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.products.plan import make_plan

    context: Any = get_current_context()
    period = period_of(context["params"]["period"], context["dag_run"].logical_date)
    return make_plan(Workspace.open(), product, period).key


@_step
def find_training_imagery() -> str:
    """Plan a training: its area, its tiles, and their scenes."""
    from eo_stats.core.workspace import Workspace, product_key
    from eo_stats.products.training import plan_training

    asked = get_current_context()["params"]
    period = period_of(asked["period"], None) if asked["period"] else None
    return plan_training(Workspace.open(), product_key(asked["product"]), period).key


@_step
def train(plan: str, batches: Sequence[str]) -> str:
    """Train a model and register it, and return its version."""
    from eo_stats.models.registry import Registry
    from eo_stats.products.training import train_product

    opened, parameters = _open(plan), get_current_context()["params"]
    registry = Registry.of(opened.workspace)
    asked = {key: parameters[key] for key in ("name", "architecture", "base", "steps", "seed")}
    version = train_product(opened, registry, list(batches), asked)
    progress.done(registry.card(version).summary(version.label))
    return version.label


@_step
def list_batches(plan: str) -> list[int]:
    """Number the batches of tiles."""
    return _open(plan).batches()


@_step
def composite(plan: str, batch: int) -> str:
    """Mask, composite and store a batch of tiles."""
    from eo_stats.products.imagery import composite_batch

    return composite_batch(_open(plan), batch)


@_step
def check_coverage(plan: str, batches: Sequence[str]) -> str:
    """Catalogue the tiles, and stop if they show too little of the territory."""
    from eo_stats.products.imagery import check_imagery

    return check_imagery(_open(plan), list(batches))


@_step
def resolve_model(plan: str) -> str:
    """Fix the model version for the whole run, training a first one if there is none."""
    from eo_stats.products import champion

    return champion.resolve_model(_open(plan))


@_step
def predict(plan: str, imagery: str, model: str, batch: int) -> str:
    """Run the model over a batch of tiles."""
    opened = _open(plan)
    return _steps(opened).predict(opened, imagery, model, batch)


@_step
def merge(plan: str, imagery: str, model: str, batches: Sequence[str]) -> str:
    """Put the tiles' results together."""
    opened = _open(plan)
    return _steps(opened).merge(opened, imagery, model, list(batches))


@_step
def observe(plan: str, merged: str) -> str:
    """Set the model's results against what is known of the ground: the sample's labels, or the cadastre."""
    opened = _open(plan)
    return _steps(opened).observe(opened, merged)


@_step
def estimate(plan: str, merged: str, observed: str) -> str:
    """Compute the indicators and their standard errors."""
    opened = _open(plan)
    return _steps(opened).estimate(opened, merged, observed)


@_step
def publish(plan: str, results: str) -> str:
    """Publish a new vintage, unless nothing has changed."""
    from eo_stats.products.results import publish as publish_results

    return publish_results(_open(plan), results, _run().run_id)


@_step
def find_labelled_imagery() -> str:
    """Plan a comparison: the month of its sample, its tiles, and their scenes."""
    from eo_stats.core.workspace import Workspace
    from eo_stats.products.candidates import labelled_period
    from eo_stats.products.plan import make_plan

    workspace, asked = Workspace.open(), get_current_context()["params"]
    period = period_of(asked["period"], None) if asked["period"] else labelled_period(workspace, asked["product"])
    return make_plan(workspace, asked["product"], period).key


@_step
def resolve_candidates(plan: str) -> list[str]:
    """Fix the versions and the maps to compare."""
    from eo_stats.products.candidates import keep_candidates

    asked = get_current_context()["params"]
    return keep_candidates(_open(plan), asked["models"] or [], asked["crosswalk"])


@_step
def predict_each(plan: str, imagery: str, models: Sequence[str], batch: int) -> list[str]:
    """Run each model over a batch of tiles."""
    opened = _open(plan)
    return [_steps(opened).predict(opened, imagery, model, batch) for model in models]


@_step
def compare(plan: str, imagery: str, models: Sequence[str], batches: Sequence[Sequence[str]]) -> int:
    """Score the models on the sample, and return the comparison's number."""
    from eo_stats.products import comparison

    opened, by_model = _open(plan), zip(*batches, strict=True)
    merged = [_steps(opened).merge(opened, imagery, model, keys) for model, keys in zip(models, by_model, strict=True)]
    return comparison.compare(opened, merged, _run().run_id)["number"]
