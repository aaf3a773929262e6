"""A sample's points or plots with a month's labels, as features."""

import geopandas as gpd
import pandas as pd

from eo_stats.core.errors import InputError, listing
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.tiles.placed_sampling import PlacedSampling, unit_shapes
from eo_stats.earth.tiles.plan import Plan
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.results import OBSERVED
from eo_stats.pipeline.samples.versions import Sample, labelled_months, labelled_sample, sample_of
from eo_stats.publication.vintages import Vintage, Vintages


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
    vintages = Vintages(workspace.store, product.key)
    # A reference layer gives its labels only when its month is run.
    imported = {month: labelled_sample(workspace.store, product.key, month) for month in months}
    period = period or next((month for month in reversed(months) if imported[month] or vintages.numbers(month)), None)
    vintage = vintages.current(period) if period else None
    used = vintage.lineage["sample"] if vintage else None
    labelled = imported[period] if period else None
    number = version or (labelled.number if labelled else used["number"] if used else None)
    sample = sample_of(workspace, product.key, number)
    units = sample.due(period) if period else sample.units
    table = units.drop(columns=["outline", "unscored"], errors="ignore")
    labels = sample.labels(period) if period else pd.DataFrame()
    table = table.join(labels.reindex(columns=list(dict.fromkeys([sampling.label_column, *labels.columns]))))
    if vintage and used and used["number"] == sample.number:
        table = _with_observations(workspace, product, vintage, sample, table)
    table = table.assign(
        sample=sample.number,
        period=str(period) if period else None,
        data="simulated" if workspace.settings.simulated else "observed",
    )
    return gpd.GeoDataFrame(table.rename_axis(sampling.id_column), geometry=unit_shapes(units), crs=sample.crs)


def _with_observations(
    workspace: Workspace, product: Product, vintage: Vintage, sample: Sample, table: pd.DataFrame
) -> pd.DataFrame:
    """Add what a run of the month joins to each unit: the model's results, and the labels of a reference layer."""
    key = product.observe(Plan.load(workspace, vintage.lineage["plan"]), vintage.lineage["map"])
    record = workspace.store.output(key, Observations).metadata["sample"]
    if record is None or record["number"] != sample.number:  # a later version has been labelled since
        return table
    observed = read_frame(workspace.store, f"{key}/{OBSERVED}").drop(columns=["outline", "unscored"], errors="ignore")
    return table.assign(**observed.reindex(table.index))
