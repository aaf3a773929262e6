"""A sample's points or plots with a month's labels, as features."""

from contextlib import suppress

import geopandas as gpd
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.tiles.placed_sampling import PlacedSampling, unit_shapes
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.sample_selection import choose_sample
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.results import OBSERVED
from eo_stats.pipeline.samples.versions import Sample, labelled_months, labelled_sample, sample_of
from eo_stats.publication.vintages import Vintages


def labelled_units(
    workspace: Workspace, product: Product, period: Month | None, version: int | None
) -> gpd.GeoDataFrame:
    """Return the units that are due in a month, by their ids. A unit without a label has an empty one.

    Args:
        workspace: Where the sample is.
        product: Whose it is.
        period: By default, the last month that has labels, if one has.
        version: By default, the one that has the month's labels, else the newest.
    """
    sampling = product.sampled()
    if not isinstance(sampling, PlacedSampling):
        raise InputError(f"The sample of {product.name} has no coordinates. Get it with `eo-stats sample export`.")
    months = labelled_months(workspace, product.key)
    if period and period not in months:
        raise InputError(f"{period} has no labels. The months that have some: {listing(months, 24)}.")
    numbers = {month: number for month in months if (number := _labelled_version(workspace, product, month))}
    period = period or max((month for month, number in numbers.items() if version in (None, number)), default=None)
    sample = sample_of(workspace, product.key, version or (numbers.get(period) if period else None))
    units = sample.due(period) if period else sample.units
    labels = sample.labels(period) if period else pd.DataFrame()
    table = units.join(labels.reindex(columns=list(dict.fromkeys([sampling.label_column, *labels.columns]))))
    if period:
        table = table.assign(**_observations(workspace, product, period, sample).reindex(table.index))
        if table[sampling.label_column].isna().all():
            raise InputError(
                f"Sample {sample.number} has no labels for {period}. A reference layer gives its own only to the "
                f"sample that a run of the month would use: run {period}, or choose another month or version."
            )
    table = table.drop(columns=["outline", "unscored"], errors="ignore").assign(
        sample=sample.number,
        period=str(period) if period else None,
        data="simulated" if workspace.settings.simulated else "observed",
    )
    return gpd.GeoDataFrame(table.rename_axis(sampling.id_column), geometry=unit_shapes(units), crs=sample.crs)


def _labelled_version(workspace: Workspace, product: Product, month: Month) -> int | None:
    """Return the version that people labelled in a month, else the one that its reference layer was read at."""
    if sample := labelled_sample(workspace.store, product.key, month):
        return sample.number
    vintage = Vintages(workspace.store, product.key).current(month)
    used = vintage.lineage["sample"] if vintage else None
    return used["number"] if used else None


class _WouldDrawError(Exception):
    """A run would draw a new sample, which reading must never do."""


def _refuse_to_draw() -> Sample:
    raise _WouldDrawError


def _observations(workspace: Workspace, product: Product, period: Month, sample: Sample) -> pd.DataFrame:
    """Return what a run of a published month joins to a sample: the model's results, and a reference's labels."""
    vintage = Vintages(workspace.store, product.key).current(period)
    used = vintage.lineage["sample"] if vintage else None
    if vintage and used and used["number"] == sample.number:
        plan = Plan.load(workspace, vintage.lineage["plan"])
        with suppress(_WouldDrawError):
            chosen = choose_sample(plan, _refuse_to_draw)
            if chosen and chosen.number == sample.number:
                return read_frame(workspace.store, f"{product.observe(plan, vintage.lineage['map'])}/{OBSERVED}")
    return pd.DataFrame()
