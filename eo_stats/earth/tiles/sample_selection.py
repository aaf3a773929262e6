"""Choosing the sample whose labels a month's estimates rest on."""

from collections.abc import Callable

from eo_stats.core import progress
from eo_stats.core.errors import DesignError
from eo_stats.core.languages import both
from eo_stats.earth.tiles.plan import Plan
from eo_stats.pipeline.samples.versions import Sample, Samples, labelled_sample
from eo_stats.publication.dates import period_in_message


def choose_sample(plan: Plan, draw: Callable[[], Sample]) -> Sample | None:
    """Return the newest sample that has labels for the period; None if nothing was observed then.

    A reference layer can label any sample, so one is drawn for it if none suits the settings.
    """
    samples = Samples(plan.store, plan.product)
    if "sample" in plan.record:
        return next((own for own in samples.newest_first() if own.number == plan.record["sample"]), None)
    identity = plan.territory.identity
    if sample := labelled_sample(plan.store, plan.product, plan.period):
        if sample.record["territory"] != identity:
            raise DesignError(
                both(
                    "Sample {number} has the labels of {month}, but was drawn on another territory or CRS. Restore "
                    "those settings, or draw and label a new sample.",
                    "L'échantillon {number} porte les observations de {month}, mais a été tiré sur un autre territoire "
                    "ou dans une autre projection. Rétablissez ces paramètres, ou tirez et observez un autre "
                    "échantillon.",
                    number=sample.number,
                    month=period_in_message(plan.period),
                )
            )
        return sample
    if plan.settings.reference_for(plan.period) is None:
        return None
    latest = samples.latest()
    design = plan.settings.sample.model_dump(mode="json")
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
