"""The stages of every product. Each opens the plan, does one thing, and passes on a key of the store.

Imports are inside the functions, since Airflow parses this module every half minute.
"""

import time
from collections.abc import Sequence

from eo_stats.core import progress
from eo_stats.core.periods import Year
from eo_stats.pipeline.job import Job


def plan_run(job: Job) -> str:
    """Find the period's inputs, and freeze the settings."""
    from eo_stats.publication.records import checked_reason

    checked_reason(job.parameters.get("reason"))
    if job.parameters.get("annual"):
        Year(job.period().year).require_ended()
    job.note_planning(time.time())
    return job.product.plan(job.workspace(), job.period()).key


def plan_training(job: Job) -> str:
    """Find the inputs of a training."""
    from eo_stats.pipeline import training

    return training.plan_training(job.product, job.workspace(), job.asked_period()).key


def plan_comparison(job: Job) -> str:
    """Find the inputs of a month that has labels."""
    from eo_stats.pipeline.comparison.candidates import labelled_period

    workspace = job.workspace()
    return job.product.plan(workspace, job.asked_period() or labelled_period(workspace, job.product.key)).key


def list_batches(job: Job, plan: str) -> list[int]:
    """Number the batches."""
    return job.open(plan).batches()


def prepare(job: Job, plan: str, batch: int) -> str:
    """Make a batch of inputs ready for a model."""
    return job.product.prepare(job.open(plan), batch)


def check(job: Job, plan: str, batches: Sequence[str]) -> str:
    """List the prepared inputs, and stop if they are too few."""
    return job.product.check(job.open(plan), list(batches))


def resolve_model(job: Job, plan: str) -> str:
    """Fix the model version for the whole run, training a first one if there is none."""
    from eo_stats.pipeline import champion

    asked = job.parameters
    return champion.resolve_model(job.product, job.open(plan), asked.get("model"), asked.get("backfill"))


def predict(job: Job, plan: str, inputs: str, model: str, batch: int) -> str:
    """Run the model over a batch."""
    from eo_stats.pipeline.champion import explaining_kept_model
    from eo_stats.pipeline.stored_model import StoredModel

    run = job.open(plan)
    with explaining_kept_model(run, StoredModel(run.store, model).metadata):
        return job.product.predict(run, inputs, model, batch)


def merge(job: Job, plan: str, inputs: str, model: str, batches: Sequence[str]) -> str:
    """Put the batches' results together."""
    return job.product.merge(job.open(plan), inputs, model, list(batches))


def observe(job: Job, plan: str, merged: str) -> str:
    """Set the model's results against what is known of the truth, such as the sample's labels."""
    return job.product.observe(job.open(plan), merged)


def estimate(job: Job, plan: str, merged: str, observed: str) -> str:
    """Compute the indicators and their standard errors."""
    return job.product.estimate(job.open(plan), merged, observed)


def publish(job: Job, plan: str, results: str) -> str:
    """Publish a new vintage, unless nothing has changed; then the year's table, if it is due."""
    from eo_stats.pipeline import annual, publishing
    from eo_stats.publication.records import authored

    run = job.open(plan)
    reason = job.parameters.get("reason")
    vintage = publishing.publish(job.product, run, results, job.run_id, job.planned(), job.confirm, reason)
    years = annual.years_due(run.workspace, job.product, run.period, scheduled=job.is_scheduled())
    if job.parameters.get("annual"):
        years = sorted({*years, Year(run.period.year)})
    for year in years:
        annual.publish_year(run.workspace, job.product, year, authored(job.run_id, reason), job.confirm)
    job.announce(vintage, years)
    return vintage.key


def train(job: Job, plan: str, batches: Sequence[str]) -> str:
    """Train a model and register it, and return its version."""
    from eo_stats.ml.registry import Registry
    from eo_stats.pipeline.training import train_product

    run = job.open(plan)
    registry = Registry.of(run.workspace)
    asked = {key: job.parameters.get(key) for key in ("name", "architecture", "base", "steps", "seed")}
    version = train_product(job.product, run, registry, list(batches), asked)
    progress.done(registry.card(version).summary(version.label))
    return version.label


def resolve_candidates(job: Job, plan: str) -> list[str]:
    """Fix the versions and the outside results to compare."""
    from eo_stats.pipeline.comparison.candidates import keep_candidates

    asked = job.parameters
    return keep_candidates(job.product, job.open(plan), asked.get("models") or [], asked.get("crosswalk"))


def predict_each(job: Job, plan: str, inputs: str, models: Sequence[str], batch: int) -> list[str]:
    """Run each model over a batch."""
    return [job.product.predict(job.open(plan), inputs, model, batch) for model in models]


def compare(job: Job, plan: str, inputs: str, models: Sequence[str], batches: Sequence[Sequence[str]]) -> int:
    """Score the models on the sample, and return the comparison's number."""
    from eo_stats.pipeline.comparison import compare as comparing

    by_model = zip(*batches, strict=True)
    merged = [merge(job, plan, inputs, model, keys) for model, keys in zip(models, by_model, strict=True)]
    return comparing.compare(job.product, job.open(plan), merged, job.run_id)["number"]
