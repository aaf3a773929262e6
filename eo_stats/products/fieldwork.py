"""Samples on their way to the field and back, for `eo-stats sample`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xlsxwriter

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT, recognise, to_crs
from eo_stats.core.csv_output import to_csv
from eo_stats.core.errors import InputError, listing
from eo_stats.core.files import replacing
from eo_stats.core.names import code_key
from eo_stats.core.nomenclatures import Nomenclature, load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.settings import LandUse
from eo_stats.core.tables import MissingColumnsError, Table
from eo_stats.core.vectors import GEOPACKAGE
from eo_stats.core.workspace import Workspace, product_key
from eo_stats.estimation.design import Design
from eo_stats.estimation.files import read_design, read_strata
from eo_stats.estimation.sample_files import ALIASES, one_reading, read_points, read_units
from eo_stats.products import territory
from eo_stats.products.land_cover import land_settings
from eo_stats.products.plan import Plan
from eo_stats.products.plots import PERCENT, PlotFrame
from eo_stats.products.points import PointFrame
from eo_stats.products.samples import Sample, Samples
from eo_stats.publication.vintages import Vintages

_ID = {"land_use": "point_id", "orchards": "plot_id"}
SAMPLED = tuple(_ID)
_LABEL = {"land_use": "ref_class", "orchards": "counted"}
_ALIASES = ALIASES | {
    "id": "point_id",
    "longitude": "lon",
    "latitude": "lat",
    "arbres": "counted",
    "part_verger": PERCENT,
    PERCENT[:10]: PERCENT,  # as a shapefile cuts it
}
# A spreadsheet may save degrees with the two decimals that it shows.
_ROUNDED_DEGREES = 0.01
# Outlines from two sources differ by this many metres.
_EDGE_METRES = 100


def sampled_product(name: str) -> str:
    """Return the key of a product that has a sample."""
    if product_key(name) not in SAMPLED:
        raise InputError(f"The {name} product has no sample. Give land-use or orchards.")
    return product_key(name)


def frame_of(workspace: Workspace, product: str, period: Month | None) -> PointFrame | PlotFrame:
    """Return the frame that a published period's map or detections give."""
    lineage = Vintages(workspace.store, product).get(period).lineage
    plan = Plan.load(workspace, lineage["plan"], as_planned=False)
    now = territory.prepare(workspace, product, plan.period.year)
    if now.identity != plan.territory.identity or not now.zones[["level", "code"]].equals(
        plan.territory.zones[["level", "code"]]
    ):
        raise InputError(f"The territory or its zones have changed since {plan.period} was published. Run it again.")
    return (
        PointFrame(plan, lineage["map"], land_settings(plan).sample)
        if product == "land_use"
        else PlotFrame(plan, lineage["map"])
    )


def sample_of(workspace: Workspace, product: str, number: int | None = None) -> Sample:
    """Return a version of a product's sample; by default, the newest."""
    samples = list(Samples(workspace.store, product).newest_first())
    if not samples:
        raise InputError(f"There is no sample for {product}. Draw one with `eo-stats sample draw`.")
    found = next((sample for sample in samples if number in (None, sample.number)), None)
    if found is None:
        raise InputError(f"There is no sample {number}. Choose among: {listing(sample.number for sample in samples)}.")
    return found


def export_sample(workspace: Workspace, product: str, sample: Sample, out: Path, period: Month | None) -> int:
    """Write the units to observe, with empty columns for their labels, and return their number.

    The stratum is left out: it tells what the map says, and would bias the observer.
    """
    if out.suffix.lower() not in (".xlsx", ".csv", ".gpkg"):
        raise InputError(f"{out} must end in .xlsx, .csv or .gpkg.")
    if out.exists():
        raise InputError(f"{out} already exists, and may hold labels. Choose another name.")
    units = sample.due(period) if period else sample.units
    places = shapely.points(units[["x", "y"]].to_numpy())
    lon, lat = shapely.get_coordinates(to_crs(places, sample.crs, LONLAT)).round(7).T
    table = units[[name for name in ("x", "y", "wave") if name in units]].assign(lon=lon, lat=lat, sample=sample.number)
    table = table.rename_axis(_ID[product]).reset_index()
    settings = workspace.product(product)
    for column in [_LABEL[product], *(["use"] if isinstance(settings, LandUse) and settings.uses else [])]:
        table[column] = pd.Series(dtype="Int64" if column == "counted" else "string")
    if product == "orchards":
        table[PERCENT] = np.nan
    shapes = shapely.from_wkb(units["outline"].to_numpy()) if "outline" in units else places
    outlines = {"outline": shapely.to_wkt(shapes, 2)} if "outline" in units else {}
    with replacing(out) as draft:
        if out.suffix.lower() == ".gpkg":
            gpd.GeoDataFrame(table, geometry=shapes, crs=sample.crs).to_file(draft, layer="sample", **GEOPACKAGE)
        elif out.suffix.lower() == ".xlsx":
            named = {"ref_class": settings.nomenclature, "use": settings.uses} if isinstance(settings, LandUse) else {}
            lists = {column: load_nomenclature(name) for column, name in named.items() if name}
            _write_workbook(table.assign(**outlines), lists, draft)
        else:
            draft.write_bytes(to_csv(table.assign(**outlines)))
    return len(table)


def _write_workbook(table: pd.DataFrame, lists: Mapping[str, Nomenclature], path: Path) -> None:
    """Write the units, with a drop-down list in some columns, whose choices are on further sheets."""
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet("sample")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.shape[1] - 1, 16)
        for number, row in enumerate([table.columns, *table.to_numpy(object, na_value=None)]):
            sheet.write_row(number, 0, row)
        for name, classes in lists.items():
            legend = book.add_worksheet("classes" if name == "ref_class" else "uses")
            column = table.columns.get_loc(name)
            rows = [("code", "label_en", "label_fr"), *((c.code, c.label_en, c.label_fr) for c in classes.classes)]
            for number, cells in enumerate(rows):
                legend.write_row(number, 0, cells)
            legend.autofit()
            # As text, or a code such as 1.1 would become a date.
            sheet.set_column(column, column, 30, book.add_format({"num_format": "@"}))
            # A code, a French label or ? may be typed instead, and the import checks them.
            choices = {"validate": "list", "source": f"={legend.name}!$B$2:$B${len(rows)}", "show_error": False}
            sheet.data_validation(1, column, len(table), column, choices)


def _labels(workspace: Workspace, product: str, table: Table) -> pd.DataFrame:
    settings = workspace.product(product)
    if not isinstance(settings, LandUse):
        labels = pd.DataFrame({"counted": table.numbers("counted", whole=True, optional=True)})
        if table.has(PERCENT):
            bare = replace(
                table, cells=table.cells.assign(**{PERCENT: table.cells[PERCENT].str.rstrip(" %\u00a0\u202f")})
            )
            labels[PERCENT] = percent = bare.numbers(PERCENT, optional=True)
            table.reject(percent > 100, lambda row: f"{PERCENT} is {percent[row]:g}. Give a number from 0 to 100.")
            # A spreadsheet stores 40 % as 0.4.
            if 0 < percent.max() <= 1:
                raise table.refuse(
                    percent.idxmax(), f"{PERCENT} is at most {percent.max():g}. Write 40, not 0.4 or a cell in %."
                )
    else:
        classes = load_nomenclature(settings.nomenclature)
        labels = pd.DataFrame(
            {"ref_class": table.choices("ref_class", classes.spellings, f"a class of {classes.name}", optional=True)}
        )
        if table.has("use") and not table.empty("use").all():
            if settings.uses is None:
                raise InputError(f"{table.name} records uses. Name the file that lists them in land_use.uses.")
            labels["use"] = table.choices("use", load_nomenclature(settings.uses).spellings, "a use", optional=True)
    if labels.isna().all(axis=None):
        raise InputError(f"{table.name} has no label in its column {_LABEL[product]}. Fill it in, and save the file.")
    return labels


def _require_same_places(table: Table, sample: Sample, names: pd.Series) -> None:
    """A column sorted on its own, or a file of another sample, would put labels on the wrong ground."""
    names = names.dropna()
    axes, places, slack = ["x", "y"], sample.units.loc[names, ["x", "y"]].to_numpy(), 1.0
    if not all(map(table.has, axes)):
        axes, slack = ["lon", "lat"], _ROUNDED_DEGREES
        places = shapely.get_coordinates(to_crs(shapely.points(places), sample.crs, LONLAT))
    if not all(map(table.has, axes)):
        return
    given = np.column_stack([table.numbers(axis, signed=True, optional=True)[names.index] for axis in axes])
    moved = pd.Series((np.abs(given - places) > slack).any(axis=1), names.index)
    table.reject(
        moved,
        lambda row: (
            f"{' and '.join(axes)} are not those of {names[row]} in sample {sample.number}. "
            "Export it again; or add --survey, if these points were not drawn here."
        ),
    )


def _read_labelled(product: str, path: Path, class_column: str | None) -> Table:
    """Read the file of a drawn sample."""
    if product != "land_use":
        return read_units(path, [_ID[product], _LABEL[product]], _ALIASES)
    table = one_reading([read_points(path, {"ref_class": class_column}, _ALIASES)])
    if not table.has("point_id"):
        raise MissingColumnsError(
            f"{path} lacks the column point_id; it has: {listing(table.cells, 12)}. "
            "Add or rename it; or add --survey, if these points were not drawn here."
        )
    return table


def _tell_replaced(sample: Sample, period: Month, labels: pd.DataFrame) -> None:
    """Say how a second reading of some units differs from the one that it replaces."""
    column = labels.columns[0]
    earlier = sample.labels(period).reindex(index=labels.index, columns=[column])[column]
    both = earlier.notna() & labels[column].notna()
    if changed := int((earlier[both] != labels[column][both]).sum()):
        progress.done(f"Of {both.sum():,} units that had a label in {period}, this file changes {changed:,}.")


def import_labels(
    workspace: Workspace, product: str, path: Path, period: Month, number: int | None, class_column: str | None = None
) -> tuple[Sample, int]:
    """Record a month's labels for a drawn sample, and return the sample and how many of its units have one."""
    try:
        table = _read_labelled(product, path, class_column)
    except InputError as error:
        other = next(key for key in SAMPLED if key != product)
        try:
            _read_labelled(other, path, class_column)
        except InputError:
            raise error from None
        name = other.replace("_", "-")
        raise InputError(f"{path} is a sample for {name}. Use `eo-stats sample import {name}`.") from None
    with table.checking():
        table.unique(_ID[product])
        versions = table.numbers("sample", whole=True).dropna() if table.has("sample") else pd.Series(dtype=float)
        if number is None and len(versions):
            number = int(versions.mode()[0])
        sample = sample_of(workspace, product, number)
        table.reject(
            versions != sample.number, lambda row: f"it belongs to sample {versions[row]:g}, not {sample.number}."
        )
        names = table.choices(_ID[product], {name: name for name in sample.units.index}, f"in sample {sample.number}")
        labels = _labels(workspace, product, table)
        _require_same_places(table, sample, names)
        table.reject(
            names.notna() & ~names.isin(sample.due(period).index) & labels.notna().any(axis=1),
            lambda row: f"{names[row]} belongs to another year's wave than {period.year}. Check --period.",
        )
    _tell_replaced(sample, period, labels.set_axis(names))
    sample.add_labels(period, labels.set_axis(names), path.name)
    return sample, int(sample.labels(period).reindex(columns=[_LABEL[product]]).notna().to_numpy().sum())


def import_survey(
    workspace: Workspace,
    path: Path,
    strata_path: Path | None,
    period: Month,
    crs: str | None,
    columns: Mapping[str, str | None] | None = None,
) -> tuple[Sample, int]:
    """Record an existing land-use survey, with its own strata, clusters or weights. See `import_labels`."""
    ground = territory.prepare(workspace, "land_use", period.year)
    strata = read_strata(strata_path, []) if strata_path else None
    table = one_reading([read_points(path, columns, _ALIASES, crs, "command with --crs")])
    axes = ("x", "y") if table.has("x") else ("lon", "lat")
    if not all(map(table.has, axes)):
        raise InputError(f"{path} has no coordinates. Add the columns x and y, or lon and lat.")
    with table.checking():
        units = read_design(table, strata)
        labels = _labels(workspace, "land_use", table)
        given = pd.DataFrame({axis: table.numbers(axis, signed=True) for axis in axes}).dropna()
        stated = LONLAT if "lon" in axes else recognise(crs or ground.crs, "--crs")
        places = to_crs(shapely.points(given.to_numpy()), stated, ground.crs)
        shapely.prepare(ground.outline)
        table.reject(
            pd.Series(~shapely.dwithin(ground.outline, places, _EDGE_METRES), given.index),
            lambda _: f"the point lies outside the territory. Check {axes[0]}, {axes[1]} and --crs.",
        )
    units[["x", "y"]] = shapely.get_coordinates(places).round(3)
    area = ground.zones["area_ha"].iloc[0]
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
    samples, units = Samples(workspace.store, "land_use"), units.set_axis(names.tolist()).sort_index()
    sample = samples.latest()
    if sample and sample.record["territory"] == ground.identity and _same_design(sample, units, strata):
        names = names.map(code_key).map({code_key(name): name for name in sample.units.index})
    else:
        if sample and sample.record["origin"] == "survey":
            progress.done(
                f"The points, strata or weights differ from those of sample {sample.number}, so this is a new "
                "sample. No change is estimated between the two."
            )
        sample = samples.add(units, strata, {"origin": "survey", "crs": ground.crs, "territory": ground.identity})
    _tell_replaced(sample, period, labels.set_axis(names))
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
