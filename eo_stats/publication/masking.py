"""From a complete indicator table, which says why each row is hidden, to the public one."""

import numpy as np
import pandas as pd

from eo_stats.estimation.table import COUNTS, FIGURES, SUPPRESSED

#: The complete table's column that says why a row is hidden. It is empty for a public row.
SUPPRESSION = "suppression"
#: The row breaks a rule, would give away one that does, or was hidden for the flight before.
PRIMARY = "primary"
SECONDARY = "secondary"
INHERITED = "inherited"
#: The row was public until a later vintage hid its cell.
WITHDRAWN = "withdrawn"
#: The row is a density whose map count would give a hidden area away.
LINKED = "linked"
_ZONE = ["level", "territory"]


def with_reasons(table: pd.DataFrame, reasons: pd.Series) -> pd.DataFrame:
    """Return a complete table with why each row is hidden, given the reasons of its cells."""
    linked = _telling_densities(table, reasons != "") & (table["method"] == "map count") & (reasons == "")
    return table.assign(**{SUPPRESSION: reasons.mask(linked, LINKED)})


def masked(table: pd.DataFrame) -> pd.DataFrame:
    """Return the public table: a hidden row keeps its names, and nothing that depends on its figure."""
    if SUPPRESSION not in table:
        return table
    public = with_reasons(table, table[SUPPRESSION])
    hidden = public.pop(SUPPRESSION) != ""
    public.loc[_telling_densities(table, hidden), "map_count"] = np.nan
    public.loc[hidden, [*FIGURES, *COUNTS, "response_rate"]] = np.nan
    public.loc[hidden, ["quality", "interval"]] = SUPPRESSED, ""
    return public


def hidden_count(public: pd.DataFrame) -> int:
    """Return how many figures a public table hides."""
    return int((public["quality"] == SUPPRESSED).sum())


def _telling_densities(table: pd.DataFrame, hidden: pd.Series) -> pd.Series:
    """Return the densities whose map count gives a hidden area away.

    It leaves out hedgerows and orchards that are not seen, so with the trees and the area it tells how large those are.
    """
    cell = pd.MultiIndex.from_frame(table[[*_ZONE, "category"]])
    telling = pd.Series(False, table.index)
    uncounted = (table["indicator"] == "area_by_density") & table["category"].isin(["hedgerow", "unknown"])
    secret = pd.MultiIndex.from_frame(table.loc[uncounted & hidden, _ZONE])
    for suffix in ("", "_by_species"):
        own = (table["indicator"] == f"density{suffix}").to_numpy()
        trees, area = (
            table["map_count"].set_axis(cell)[(table["indicator"] == name + suffix).to_numpy()].reindex(cell[own])
            for name in ("trees", "area")
        )
        density = table["map_count"].to_numpy()[own]
        partial = ~np.isnan(density) & ~np.isclose(density, trees / area.where(area > 0), rtol=1e-4)
        # No table crosses species with density classes, so those areas were never checked.
        telling[own] = partial & (cell[own].droplevel("category").isin(secret) | bool(suffix))
    return telling
