"""What the DAGs' tasks do: open the workspace, call a step, and pass on a key.

Imports are inside the functions, since Airflow parses this module every half minute.
"""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from eo_stats.core import progress
from eo_stats.core.deployment import open_workspace
from eo_stats.core.errors import EoStatsError, InputError
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace, product_key
from eo_stats.orchestration.notices import CAUSE

if TYPE_CHECKING:
    from eo_stats.products.plan import Plan
    from eo_stats.products.steps import Steps

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_PLANNED = "planned"


def _step(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Report a failure to whoever listens, and spare Airflow the retries that cannot help."""

    @functools.wraps(work)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        reuse_freed_memory()
        try:
            return work(*args, **kwargs)
        except EoStatsError as error:
            progress.tell("error", str(error))
            _report(str(error))
            if error.transient:
                raise
            raise AirflowFailException(str(error)) from None
        except Exception as error:
            progress.tell("crash", f"{work.__name__} stopped on {type(error).__name__}: {error}")
            _report(f"{work.__name__} stopped on {type(error).__name__}. The task's log has the details.")
            raise

    return guarded


def _report(reason: str) -> None:
    """Leave the reason for the notice and, unless the month or the store is the very fault, for the calendar."""
    from eo_stats.products.holds import Holds

    instance, product = _context()["ti"], _run().dag_id.rpartition(".")[2]
    instance.xcom_push(CAUSE, reason)
    with suppress(EoStatsError):
        if product in _workspace().settings.products and not instance.task_id.endswith(find_late_scenes.__name__):
            Holds(_workspace().store, product).record(_period(), reason, _run().run_id)


def _context() -> Any:
    return get_current_context()


def _run() -> Any:
    return _context()["dag_run"]


def _workspace() -> Workspace:
    return open_workspace(_run().dag_id.rpartition(".")[0])


def _asked_period() -> Month | None:
    asked = _context()["params"]["period"]
    return Month.parse(asked).require_ended() if asked else None


def _period() -> Month:
    """Return the month that a run produces: that of its logical date, unless it is manual and asks for another.

    The timetable puts a scheduled run's logical date at the start of its month. The data interval
    is no guide, since Airflow gives a manual run the interval before its date.
    """
    run = _run()
    if run.run_type not in ("scheduled", "backfill") and (asked := _asked_period()):
        return asked
    if run.logical_date is None:
        raise InputError("This run has no month. Trigger it with the parameter 'period', as in 2024-06.")
    return Month.of(run.logical_date).require_ended()


def _open(plan_key: str) -> "Plan":
    from eo_stats.products.plan import Plan

    return Plan.load(_workspace(), plan_key)


def _steps(plan: "Plan") -> "Steps":
    from eo_stats.products.steps import STEPS

    return STEPS[plan.product]


@_step
def wait_for_scenes() -> bool:
    """Tell whether the providers have had their time to process the month's last scenes. Only the schedule waits."""
    if _run().run_type != "scheduled":
        return True
    due = _run().data_interval_end + timedelta(days=_workspace().settings.schedule.wait_days)
    progress.doing(f"Late scenes are awaited until {due:%Y-%m-%d %H:%M} UTC")
    return datetime.now(UTC) >= due


@_step
def find_late_scenes(product: str) -> list[dict[str, Any]]:
    """Return the parameters of a run for each recent month whose scenes have changed. Only the schedule revises."""
    if _run().run_type != "scheduled":
        return []
    from eo_stats.products.late_scenes import months_to_revise

    revised = months_to_revise(_workspace(), product, _period())
    return [{"period": str(month), "model": model} for month, model in revised.items()]


@_step
def find_imagery(product: str) -> str:
    """Plan the run: the territory, its tiles, and their scenes."""
    from eo_stats.products.plan import make_plan

    _context()["ti"].xcom_push(_PLANNED, time.time())
    return make_plan(_workspace(), product, _period()).key


@_step
def find_training_imagery() -> str:
    """Plan a training: its area, its tiles, and their scenes."""
    from eo_stats.products.training import plan_training

    return plan_training(_workspace(), product_key(_context()["params"]["product"]), _asked_period()).key


@_step
def train(plan: str, batches: Sequence[str]) -> str:
    """Train a model and register it, and return its version."""
    from eo_stats.models.registry import Registry
    from eo_stats.products.training import train_product

    opened, parameters = _open(plan), _context()["params"]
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

    asked = _context()["params"]
    return champion.resolve_model(_open(plan), asked["model"], asked["backfill"])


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

    context, opened = _context(), _open(plan)
    planned = context["ti"].xcom_pull("preprocessing.find_imagery", key=_PLANNED)
    vintage = publish_results(opened, results, _run().run_id, planned)
    where = {"period": str(opened.period), "vintage": vintage.number, "folder": opened.store.href(vintage.key)}
    context["outlet_events"][context["outlets"][0]].extra = where
    return vintage.key


@_step
def find_labelled_imagery() -> str:
    """Plan a comparison: the month of its sample, its tiles, and their scenes."""
    from eo_stats.products.candidates import labelled_period
    from eo_stats.products.plan import make_plan

    workspace, product = _workspace(), _context()["params"]["product"]
    return make_plan(workspace, product, _asked_period() or labelled_period(workspace, product)).key


@_step
def resolve_candidates(plan: str) -> list[str]:
    """Fix the versions and the maps to compare."""
    from eo_stats.products.candidates import keep_candidates

    asked = _context()["params"]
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
