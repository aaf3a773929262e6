"""From a complete indicator table, which says why each row is suppressed, to the public one."""

import numpy as np
import pandas as pd

from eo_stats.estimation.table import COUNTS, FIGURES, SUPPRESSED
from eo_stats.publication.quoting import NOTHING, QUOTE

#: The complete table's column that says why a row is suppressed. It is empty for a public row.
SUPPRESSION = "suppression"
#: The row is sensitive, would disclose one that is, or was suppressed for the previous flight.
PRIMARY = "primary"
SECONDARY = "secondary"
INHERITED = "inherited"
#: The row was public until a later vintage suppressed its cell.
WITHDRAWN = "withdrawn"
#: The row is a density whose map count would disclose a suppressed area.
LINKED = "linked"
_ZONE = ["level", "territory"]


def with_reasons(table: pd.DataFrame, reasons: pd.Series) -> pd.DataFrame:
    """Return a complete table with its `SUPPRESSION` column: each row's reason, or `LINKED` where that applies.

    Args:
        table: The indicator table, with every figure.
        reasons: Why each row's cell is suppressed; empty for a public one.
    """
    linked = _disclosive_densities(table, reasons != "") & (table["method"] == "map count") & (reasons == "")
    return table.assign(**{SUPPRESSION: reasons.mask(linked, LINKED)})


def masked(table: pd.DataFrame) -> pd.DataFrame:
    """Return the public table: a suppressed row keeps its names, and nothing that depends on its figure."""
    if SUPPRESSION not in table:
        return table
    public = with_reasons(table, table[SUPPRESSION])
    hidden = public.pop(SUPPRESSION) != ""
    public.loc[_disclosive_densities(table, hidden), "map_count"] = np.nan
    public.loc[hidden, [*FIGURES, *COUNTS, "response_rate"]] = np.nan
    public.loc[hidden, ["quality", "interval"]] = SUPPRESSED, ""
    if QUOTE in public:
        public.loc[hidden, QUOTE] = NOTHING
    return public


def hidden_count(public: pd.DataFrame) -> int:
    """Return how many figures a public table suppresses."""
    return int((public["quality"] == SUPPRESSED).sum())


def _disclosive_densities(table: pd.DataFrame, hidden: pd.Series) -> pd.Series:
    """Return the densities whose map count discloses a suppressed area.

    That count leaves out hedgerows and orchards that are not seen, so with the trees and the area it gives their size.
    """
    cell = pd.MultiIndex.from_frame(table[[*_ZONE, "category"]])
    disclosive = pd.Series(False, table.index)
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
        disclosive[own] = partial & (cell[own].droplevel("category").isin(secret) | bool(suffix))
    return disclosive
