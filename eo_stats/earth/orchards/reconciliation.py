"""A survey's own orchard figures set against those of a vintage, hidden ones included, for `eo-stats reconcile`."""

from pathlib import Path

import numpy as np
import pandas as pd

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table, read_table
from eo_stats.core.text import code_key
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.point_index import PointIndex, apart
from eo_stats.earth.orchards.estimators import map_counts
from eo_stats.earth.orchards.holdings import holdings_of
from eo_stats.earth.orchards.orchard_map import OrchardMap
from eo_stats.earth.tiles.plan import Plan
from eo_stats.estimation.table import MAP_COUNT, SUPPRESSED, UNDERCOUNT
from eo_stats.publication.quoting import NOTHING, QUOTE, with_quote
from eo_stats.publication.vintages import Vintage, Vintages

_COLUMNS = {"trees": "trees", "area": "area_ha"}
_ZONE_CODES = dict.fromkeys(("territory", "commune", "codgeo", "insee", "code_insee", "code_commune"), "code")
_HOLDING_CODES = dict.fromkeys(("holding", "exploitation", "pacage"), "code")
_ALIASES = dict.fromkeys(("area", "ha", "surface", "superficie", "surface_ha", "superficie_ha"), "area_ha")
_ALIASES |= dict.fromkeys(("arbres", "nb_arbres", "nombre_d_arbres"), "trees")
HOLDING = "holding"
_SHOWN = ["code", "name", "indicator", "unit", "survey", "value", "ci_low", "ci_high", "quality", "difference"]


def _by_holding(workspace: Workspace, vintage: Vintage) -> pd.DataFrame:
    found = OrchardMap(Plan.load(workspace, vintage.lineage["plan"], as_planned=False), vintage.lineage["map"])
    parcels = holdings_of(found.plan)
    parcels = parcels[(parcels["holding"] != "") & parcels.intersects(found.plan.outline)]
    shapes = apart(parcels.geometry.to_numpy())
    codes = parcels["holding"].to_numpy()
    auxiliaries = found.auxiliaries(shapes, PointIndex(found.places).owners(shapes))
    cells = (
        auxiliaries.groupby(codes[auxiliaries["shape"]]).sum(numeric_only=True).reindex(pd.unique(codes), fill_value=0)
    )
    rows = pd.concat([rows.assign(indicator=name) for name, rows in map_counts(cells, MAP_COUNT).items()])
    return with_quote(rows.assign(territory_name="", cv=np.nan))


def _declared(table: Table, known: pd.Series) -> pd.DataFrame:
    """Return the survey's figures, a row each. Several rows of one code, as by species, are added up."""
    given = {name: table.numbers(column, optional=True) for name, column in _COLUMNS.items() if table.has(column)}
    if not given:
        raise InputError(f"{table.name} has no column 'trees' or 'area_ha'. Add or rename one.")
    spelt = dict(zip(known.map(code_key), known, strict=True))
    codes = table.names("code")
    if not codes.map(code_key).isin(spelt).any():
        raise table.refuse(codes.index[0], f"no code is known, such as '{codes.iloc[0]}'. Check --by.")
    codes = codes.map(code_key).map(spelt).fillna(codes).rename("code")
    figures = pd.DataFrame(given)
    if code_key(codes.iloc[-1]) in {"total", "ensemble"} - set(spelt):
        figures = figures[:-1]
        codes = codes[:-1]
    sums = figures.groupby(codes).sum().mask(figures.isna().groupby(codes).any())
    return sums.reset_index().melt("code", var_name="indicator", value_name="survey")


def disagreements(
    workspace: Workspace, path: Path, by: str | None, period: Month | None, tolerance: float
) -> pd.DataFrame:
    """Return the figures on which a survey and a vintage disagree, or that cannot be compared, the largest first.

    Args:
        workspace: Where the vintage is.
        path: The survey: `code`, with `trees`, `area_ha` or both.
        by: A level of zones, or `holding`; by default, the finest level.
        period: The vintage's; by default, the latest.
        tolerance: The share by which the survey may differ from a figure that has no interval.
    """
    vintage = Vintages(workspace.store, "orchards").get(period)
    published = vintage.table(confidential=True)
    levels = published.groupby("level")["territory"].nunique()
    by = by or str(levels.iloc[::-1].sort_values(kind="stable").index[-1])
    if by not in (*levels.index, HOLDING):
        raise InputError(f"There is no level '{by}'. {suggest(by, [*levels.index, HOLDING])}")
    ours = _by_holding(workspace, vintage) if by == HOLDING else published[published["level"] == by]
    ours = ours.rename(columns={"territory": "code", "territory_name": "name"})
    # A table of holdings often gives their communes too.
    table = read_table(path, ["code"], _ALIASES | (_HOLDING_CODES if by in _HOLDING_CODES else _ZONE_CODES))
    theirs = _declared(table, ours["code"])
    both = theirs.merge(
        ours[ours["indicator"].isin(theirs["indicator"])], "outer", ["code", "indicator"], indicator=True
    )
    value = both["value"]
    quote = both[QUOTE].fillna(NOTHING)
    survey = both["survey"]
    low = both["ci_low"].fillna(value * (1 - tolerance))
    high = both["ci_high"].fillna(value * (1 + tolerance))
    findings = {
        "unknown code": both["_merge"] == "left_only",
        "not in the survey": survey.isna() & (value > 0),
        "hidden": both["quality"] == SUPPRESSED,
        "cannot be counted": (value.isna() | (both["quality"] == UNDERCOUNT)) & ~(survey < low) & survey.notna(),
        "survey lower": survey < low,
        "survey higher": survey > high,
    }
    both = both.assign(difference=survey - value)[_SHOWN].assign(
        finding=np.select(list(findings.values()), list(findings), ""), data=published["data"].iloc[0]
    )
    both = both.assign(**{QUOTE: quote})
    both = both[both["finding"] != ""].sort_values("difference", key=abs, ascending=False)
    return both.sort_values("indicator", kind="stable", ignore_index=True)
