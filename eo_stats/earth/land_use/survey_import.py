"""Recording a land-use survey that was designed elsewhere."""

import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.text import code_key
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, recognise, to_crs
from eo_stats.earth.surveys.from_files import read_design, read_strata
from eo_stats.earth.surveys.sample_files import majority_labels, read_points
from eo_stats.earth.tiles import territory
from eo_stats.earth.tiles.placed_sampling import PLACE_ALIASES
from eo_stats.estimation.design import Design
from eo_stats.pipeline.samples.sampling import Sampling, SurveyFiles, require_labels
from eo_stats.pipeline.samples.versions import Sample, Samples, tell_replaced

# Outlines from two sources differ by this many metres.
_EDGE_METRES = 100


def import_survey(workspace: Workspace, survey: SurveyFiles, period: Month, sampling: Sampling) -> tuple[Sample, int]:
    """Record a survey with its own strata, clusters or weights, and return its sample and its number of labels."""
    path = survey.units
    strata_path = survey.strata
    crs = survey.crs
    zoned = territory.prepare(workspace, "land_use", period.year)
    strata = read_strata(strata_path, []) if strata_path else None
    table = majority_labels([read_points(path, survey.columns, PLACE_ALIASES, crs, "command with --crs")])
    axes = ("x", "y") if table.has("x") else ("lon", "lat")
    if not all(map(table.has, axes)):
        raise InputError(f"{path} has no coordinates. Add the columns x and y, or lon and lat.")
    with table.checking():
        units = read_design(table, strata)
        labels = sampling.parse_labels(workspace, table)
        require_labels(table, labels)
        given = pd.DataFrame({axis: table.numbers(axis, signed=True) for axis in axes}).dropna()
        stated = LONLAT if "lon" in axes else recognise(crs or zoned.crs, "--crs")
        places = to_crs(shapely.points(given.to_numpy()), stated, zoned.crs)
        shapely.prepare(zoned.outline)
        table.reject(
            pd.Series(~shapely.dwithin(zoned.outline, places, _EDGE_METRES), given.index),
            lambda _: f"the point lies outside the territory. Check {axes[0]}, {axes[1]} and --crs.",
        )
    units[["x", "y"]] = shapely.get_coordinates(places).round(3)
    area = zoned.zones["area_ha"].iloc[0]
    if strata is not None and "area_ha" in strata and abs(strata["area_ha"].sum() / area - 1) > 0.02:
        raise InputError(
            f"The strata of {strata_path} cover {strata['area_ha'].sum():,.0f} ha, but the territory has "
            f"{area:,.0f}. Make them agree."
        )
    if strata is not None and "area_ha" not in strata and "n_units" in strata:
        strata["area_ha"] = area * strata["n_units"] / strata["n_units"].sum()
    if strata is not None and "area_ha" not in strata and "weight" in units:
        strata = None
    Design.of(units, strata, "area_ha")  # refuses a design that could give no variance
    names = table.cells["point_id"] if table.has("point_id") else units["x"].astype(str) + "_" + units["y"].astype(str)
    table.reject(names.duplicated(), lambda _: "this point comes twice. Keep one row, or add a point_id column.")
    samples = Samples(workspace.store, "land_use")
    units = units.set_axis(names.tolist()).sort_index()
    sample = samples.latest()
    if sample and sample.record["territory"] == zoned.identity and _same_design(sample, units, strata):
        names = names.map(code_key).map({code_key(name): name for name in sample.units.index})
    else:
        if sample and sample.record["origin"] == "survey":
            progress.done(
                f"The points, strata or weights differ from those of sample {sample.number}, so this is a new "
                "sample. No change is estimated between the two."
            )
        sample = samples.add(units, strata, {"origin": "survey", "crs": zoned.crs, "territory": zoned.identity})
    tell_replaced(sample, period, labels.set_axis(names))
    sample.add_labels(period, labels.set_axis(names), path.name)
    return sample, int(sample.labels(period)["ref_class"].notna().sum())


def _same_design(sample: Sample, units: pd.DataFrame, strata: pd.DataFrame | None) -> bool:
    """Tell whether a survey is a sample's next round, however its files were sorted and their codes spelt."""

    def plain(table: pd.DataFrame) -> pd.DataFrame:
        codes = {name: table[name].map(code_key) for name in ("name", "stratum", "cluster") if name in table}
        return table.assign(**codes).sort_index(axis=1).sort_values(list(codes), ignore_index=True)

    if not plain(units.reset_index(names="name")).equals(plain(sample.units.reset_index(names="name"))):
        return False
    if strata is None or sample.strata is None:
        return strata is None and sample.strata is None
    return plain(strata).equals(plain(sample.strata))
