"""The indicator table of several territories: the whole, each territory, and the zones that were asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Year
from eo_stats.estimation.sums import add_up, weighted_means
from eo_stats.estimation.table import COLUMNS, KEYS, REFERENCE_MONTH, TERRITORY, UNMAPPED
from eo_stats.pipeline.combination.parts import Part
from eo_stats.pipeline.combination.regions import Whole
from eo_stats.publication.summation import PART, Beside, Summation

_ZONE = ["level", "territory"]
# Change over other dates cannot be added, unless it is given by the year.
_YEARLY = "/year"


@dataclass(frozen=True)
class Combined:
    """A table of several territories.

    Attributes:
        table: Its rows.
        zones: Its zones, the whole first.
        members: For each `PART`, `level` and `code` of a territory's own table, the `new_level` and the `new_code` of
            each zone that it counts in.
        left_out: The indicators of the whole that could not be added up.
    """

    table: pd.DataFrame
    zones: pd.DataFrame
    members: pd.DataFrame
    left_out: list[str]


def combined_table(parts: Sequence[Part], summation: Summation, whole: Whole) -> Combined:
    """Add up some territories' figures."""
    each = [summation.zones(part.vintage, part.levels).assign(**{PART: n}) for n, part in enumerate(parts)]
    members = _members(summation.stacked(each, [part.folder for part in parts]), parts, summation, whole)
    renamed = members.drop(columns=[PART, "level", "code"]).rename(columns={"new_level": "level", "new_code": "code"})
    zones = summation.joined(renamed)
    members = pd.DataFrame(members[[PART, "level", "code", "new_level", "new_code"]]).assign(
        size=members.get("area_ha", 1.0), terms=members.groupby(["new_level", "new_code"])[PART].transform("size")
    )
    own = pd.concat([part.rows.assign(**{PART: n}) for n, part in enumerate(parts)], ignore_index=True)
    rows = in_new_zones(own, members)
    alone = rows["terms"] == 1
    sums, left_out = _sums(rows[~alone].assign(by_interval=summation.by_interval), summation, parts[0])
    names = zones.set_index(["level", "code"])["name"]
    table = pd.concat([sums, rows[alone]], ignore_index=True)
    place = names.index.get_indexer(pd.MultiIndex.from_frame(table[_ZONE]))
    table = table.assign(territory_name=names.to_numpy()[place], place=place).sort_values("place", kind="stable")
    columns = [*COLUMNS, *own.columns.intersection([REFERENCE_MONTH])]
    return Combined(table[columns].reset_index(drop=True), zones, members, left_out)


def in_new_zones(rows: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Return the territories' rows, once for each zone of the combined table that they count in."""
    both = rows.merge(members, left_on=[PART, *_ZONE], right_on=[PART, "level", "code"])
    return both.assign(level=both["new_level"], territory=both["new_code"])


def _members(zones: pd.DataFrame, parts: Sequence[Part], summation: Summation, whole: Whole) -> pd.DataFrame:
    """Return the territories' zones with a `new_level` and a `new_code`: the territories twice, first as the whole."""
    codes = pd.Series([part.code for part in parts])
    if codes.duplicated().any():
        twice = codes[codes.duplicated()].iloc[0]
        raise InputError(f"Two workspaces are both called '{twice}'. Leave one out, or rename its folder.")
    if whole.level in (TERRITORY, *parts[0].levels):
        raise InputError(f"The table already has a level '{whole.level}'. Give the territories another, with --as.")
    territories = zones[zones["level"] == TERRITORY]
    inner = zones[zones["level"] != TERRITORY]
    alike = inner.assign(piece=summation.is_piece(inner)).groupby(["level", "code"])
    # Two territories may each have a zone 1. They hold one zone only if both say that it goes beyond them.
    same = (alike["name"].transform("size") == 1) | (
        alike["piece"].transform("all") & (alike["name"].transform("nunique") == 1)
    )
    qualified = inner[PART].map(codes).astype(str) + "/" + inner["code"]
    return pd.concat(
        [
            territories.assign(new_level=TERRITORY, new_code=whole.code, name=whole.name),
            territories.assign(new_level=whole.level, new_code=territories[PART].map(codes)),
            inner.assign(new_level=inner["level"], new_code=inner["code"].where(same, qualified)),
        ],
        ignore_index=True,
    )


def _sums(rows: pd.DataFrame, summation: Summation, first: Part) -> tuple[pd.DataFrame, list[str]]:
    """Return the figures of the zones that have several terms, and the indicators that the whole must do without."""
    # The territories may have been surveyed in different months of a year.
    since = rows["since"].str[:4] if isinstance(first.vintage.covers, Year) else rows["since"]
    grouped = rows.assign(since=since).groupby(KEYS, sort=False)
    complete = grouped[PART].transform("size") == rows["terms"]
    complete |= rows["indicator"].isin(summation.sparse) | (rows["category"] == UNMAPPED)
    same_dates = (grouped["since"].transform("nunique") == 1) | rows["unit"].str.endswith(_YEARLY)
    alike = complete & same_dates & (grouped["label_en"].transform("nunique") == 1)
    # An indicator is given whole or not at all, since its categories must add up.
    usable = alike.groupby([rows[column] for column in (*_ZONE, "indicator")]).transform("all")
    is_ratio = rows["indicator"].isin(summation.ratios)
    sums = [add_up(rows[usable & ~is_ratio])]
    for indicator, ratios in rows[usable & is_ratio].groupby("indicator", sort=False):
        if weight := summation.weight(str(indicator), Beside(rows, ratios), first.vintage.lineage):
            sums.append(weighted_means(ratios.assign(weight=weight[0], weight_se=weight[1])))
    table = pd.concat(sums, ignore_index=True)
    if REFERENCE_MONTH in rows:
        months = rows.groupby(_ZONE)[REFERENCE_MONTH].agg(lambda own: "/".join(dict.fromkeys([own.min(), own.max()])))
        table[REFERENCE_MONTH] = months.reindex(pd.MultiIndex.from_frame(table[_ZONE])).to_numpy()
    order = pd.MultiIndex.from_frame(rows[KEYS].drop_duplicates()).get_indexer(pd.MultiIndex.from_frame(table[KEYS]))
    given = set(table.loc[table["level"] == TERRITORY, "indicator"])
    left_out = [name for name in rows.loc[rows["level"] == TERRITORY, "indicator"].unique() if name not in given]
    return table.iloc[order.argsort()], left_out
