"""Reading a sample's file: a table or a vector file, including those of SEPAL and Collect Earth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.formats import VECTOR_SUFFIXES
from eo_stats.core.tables import MissingColumnsError, Table, column_names, read_table
from eo_stats.core.text import code_key, column_key
from eo_stats.earth.geo.crs import LONLAT
from eo_stats.earth.geo.vectors import Origin, read_vector, text_column

#: Other names that users give the columns.
ALIASES = {
    "strate": "stratum",
    "poids": "weight",
    "ponderation": "weight",
    "grappe": "cluster",
    "class_t2": "ref_class",
    "class_t1": "earlier_class",
    "classe_ref": "ref_class",
    "occupation": "ref_class",
    "usage": "use",
    "surface_ha": "area_ha",
    # SEPAL's
    "map_code": "map_class",
    "ref_code": "ref_class",
    "map_area": "area_ha",
    "location_x": "lon",
    "location_y": "lat",
}
_PLOT = "plotid"
_POINT = "sampleid"
# Collect Earth Online puts these before the columns of the file that gave it its plots or its points.
_CARRIED = ("pl_", "smpl_")
# Its own columns. The others are the survey's questions.
_COLLECTED = (
    *(_PLOT, _POINT, "lon", "lat", "email", "flagged", "flagged_reason", "confidence", "confidence_comment"),
    *("collection_time", "analysis_duration", "imagery_title", "imagery_attributions", "sample_geom"),
    *("sample_internal_id", "used_kml", "used_geodash", "guest_interpreters"),
)
_SAME_POSITION_DEGREES = 1e-4
_DESIGN = ("stratum", "map_class", "earlier_class", "weight", "cluster", "point_id", "sample")


def read_units(
    path: Path,
    required: Sequence[str],
    aliases: Mapping[str, str] = ALIASES,
    crs: str | None = None,
    origin: Origin = "command",
) -> Table:
    """Read sampled units from a table, or from a vector file's attributes.

    Args:
        path: The file. A vector file without coordinates among its attributes gets `lon` and `lat` from its features.
        required: The columns that it must have.
        aliases: Other names of columns, each with ours.
        crs: That of a vector file which states none.
        origin: Where the file was named, for the advice in error messages.

    Raises:
        MissingColumnsError: A required column is absent.
    """
    if path.suffix.lower() not in VECTOR_SUFFIXES:
        return read_table(path, required, aliases)
    features = read_vector(path, crs=crs, origin=origin)
    names = [name for name in features.columns if name != "geometry"]
    columns = zip(column_names(names, aliases, str(path)), names, strict=True)
    cells = pd.DataFrame({column: text_column(features, name, str(path)) for column, name in columns})
    if absent := [name for name in required if name not in cells]:
        raise MissingColumnsError(
            f"{path} lacks the column {listing(absent)}; it has: {listing(names, 25)}. Add or rename it."
        )
    if "x" not in cells and "lon" not in cells:
        degrees = shapely.get_coordinates(features.representative_point().to_crs(LONLAT).to_numpy())
        cells[["lon", "lat"]] = np.char.mod("%.8f", degrees)
    return Table(str(path), cells.set_axis(cells.index + 1))


def read_points(
    path: Path,
    chosen: Mapping[str, str | None] | None = None,
    aliases: Mapping[str, str] = ALIASES,
    crs: str | None = None,
    origin: Origin = "command",
) -> Table:
    """Read a sample of points, with their reference class in `ref_class`.

    Args:
        path: A table or a vector file.
        chosen: For some of our columns, the name that the user says the file has for it.
        aliases: See `read_units`.
        crs: See `read_units`.
        origin: See `read_units`.

    Raises:
        InputError: No column can be taken as the class, or a chosen one is absent.
    """
    own = {name: column_key(column) for name, column in (chosen or {}).items() if column}
    aliases = {alias: name for alias, name in aliases.items() if alias not in own.values()}
    try:
        table = read_units(path, list(({"ref_class": "ref_class"} | own).values()), aliases, crs, origin)
    except MissingColumnsError as error:
        if "ref_class" in own:
            raise
        try:
            table = read_units(path, [_PLOT, _POINT, *own.values()], aliases, crs, origin)
        except MissingColumnsError:
            raise MissingColumnsError(f"{error} Or name the column of classes with --class-column.") from None
    cells = table.cells.assign(**{name: table.cells[column] for name, column in own.items()})
    if table.has(_PLOT) and table.has(_POINT):
        cells = _from_collect_earth(cells, path)
    if "actively_saved" in cells and (unsaved := cells["actively_saved"].str.lower() == "false").any():
        # Collect Earth fills in a default answer as soon as a plot is opened.
        progress.done(f"{path}: points that were opened but never saved count as not labelled: {unsaved.sum():,}.")
        cells.loc[unsaved, "ref_class"] = ""
    return replace(table, cells=cells)


def _from_collect_earth(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Give our names to the columns of an export of Collect Earth Online's samples."""
    for column in [column for column in cells if column.startswith(_CARRIED)]:
        bare = column.partition("_")[2]
        if (name := ALIASES.get(bare, bare)) in _DESIGN and name not in cells:
            cells[name] = cells[column]
    if "ref_class" not in cells:
        questions = [name for name in cells if name not in (*_COLLECTED, *_DESIGN) and not name.startswith(_CARRIED)]
        if len(questions) != 1:
            raise InputError(
                f"{path} answers the questions {listing(questions, 25)}. Name that of the class with --class-column."
            )
        cells["ref_class"] = cells[questions[0]]
    several = (cells.groupby(_PLOT)[_POINT].nunique() > 1).any()
    if several and "cluster" not in cells:
        cells["cluster"] = cells[_PLOT]
    if "point_id" not in cells:
        cells["point_id"] = cells[_PLOT] + "-" + cells[_POINT] if several else cells[_PLOT]
    return cells


def majority_labels(tables: Sequence[Table]) -> Table:
    """Merge several interpreters' labels of the same points by majority vote. In a tie, the first label counts.

    Args:
        tables: Files from `read_points`. The first must hold every point, and gives all the other columns.

    Returns:
        A table with one row for each point.

    Raises:
        InputError: The points have no identifier, or the files are not of the same points.
    """
    first = tables[0]
    if len(tables) == 1 and not (first.has(_PLOT) and first.has(_POINT)):
        return first
    keys = pd.concat([_identities(table) for table in tables], ignore_index=True)
    own = keys[: len(first.cells)].set_axis(first.cells.index)
    if foreign := sorted(set(keys) - set(own)):
        raise InputError(
            f"{first.name} lacks the points {listing(foreign, 3)} of the other files. "
            "Several files must be readings of the same points: put other points in the first file."
        )
    _require_same_positions(tables, keys)
    classes = pd.concat([table.cells["ref_class"].mask(table.empty("ref_class")) for table in tables])
    readings = pd.DataFrame({"point": keys, "text": classes.to_numpy()}).dropna()
    readings["code"] = readings["text"].map(code_key)
    readings["votes"] = readings.groupby(["point", "code"])["code"].transform("size")
    by_point = readings.groupby("point")["code"]
    if repeated := int((by_point.size() > 1).sum()):
        differing = int((by_point.nunique() > 1).sum())
        progress.done(
            f"Points read more than once: {repeated:,}. The readings agree on {repeated - differing:,} "
            f"({1 - differing / repeated:.1%}). On the others the commonest class counts, and in a tie the first."
        )
    best = readings.sort_values("votes", ascending=False, kind="stable").drop_duplicates("point").set_index("point")
    cells = first.cells.assign(ref_class=own.map(best["text"]).fillna("").astype(str))
    return replace(first, cells=cells[~own.duplicated()])


def _require_same_positions(tables: Sequence[Table], keys: pd.Series) -> None:
    """Two batches of other points may both be numbered from 1."""
    if not all(table.has("lon") and table.has("lat") for table in tables):
        return
    for axis in ("lon", "lat"):
        degrees = pd.concat([table.numbers(axis, signed=True, optional=True) for table in tables], ignore_index=True)
        spread = degrees.groupby(keys).max() - degrees.groupby(keys).min()
        if spread.max() > _SAME_POSITION_DEGREES:
            raise InputError(
                f"The point {spread.idxmax()} lies at two places in {listing(table.name for table in tables)}, so "
                "these are not readings of the same points. Put all the points in one file, each with its own number."
            )


def _identities(table: Table) -> pd.Series:
    if table.has(_PLOT) and table.has(_POINT):  # Collect Earth Online has a row for each interpreter of a point
        plots, points = (table.texts(name).map(code_key) for name in (_PLOT, _POINT))
        return plots + "-" + points if table.has("cluster") else plots
    column = next((name for name in ("point_id", "id", _PLOT) if table.has(name)), None)
    if column is None:
        raise InputError(f"{table.name} has no point_id, by which to match its points with the other files'. Add it.")
    return table.unique(column).map(code_key)
