"""Which sample, if any, speaks for a month."""

from collections.abc import Callable

from eo_stats.core import progress
from eo_stats.core.errors import DesignError
from eo_stats.products.plan import Plan
from eo_stats.products.samples import Sample, Samples


def choose_sample(plan: Plan, draw: Callable[[], Sample]) -> Sample | None:
    """Return the newest sample that has labels for the period; None if nothing was observed then.

    A reference layer can label any sample, so one is drawn for it if none suits the settings.
    """
    samples, identity = Samples(plan.store, plan.product), plan.territory.identity
    for sample in samples.newest_first():
        if plan.period in sample.periods():
            if sample.record["territory"] != identity:
                raise DesignError(
                    f"Sample {sample.number} has the labels of {plan.period}, but was drawn on another territory or "
                    "CRS. "
                    "Restore those settings, or draw and label a new sample."
                )
            return sample
    if plan.settings.reference_for(plan.period) is None:
        return None
    latest, design = samples.latest(), plan.settings.sample.model_dump(mode="json")
    if (
        latest
        and latest.record["territory"] == identity
        and (latest.record["origin"] != "run" or latest.record["design"] == design)
    ):
        return latest
    sample = draw()
    progress.done(
        f"Drew sample {sample.number}: {len(sample.units):,} units in {sample.units['stratum'].nunique()} strata."
    )
    return sample
