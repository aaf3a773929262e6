"""What differs between two vintages of a period."""

import numpy as np
import pandas as pd

from eo_stats.core.languages import Names
from eo_stats.estimation.table import KEYS, SUPPRESSED
from eo_stats.publication.quoting import NOTHING, QUOTE, SHOWN, with_quote

#: The columns that may give the part of a revision that comes from each cause.
CAUSES: dict[str, Names] = {
    "from_labels": ("Labels", "Observations"),
    "from_imagery": ("Imagery", "Imagerie"),
    "from_model": ("Model", "Modèle"),
    "from_settings": ("Settings", "Paramètres"),
    "from_code": ("Software", "Logiciel"),
    "from_several": ("Several causes", "Plusieurs causes"),
}
_NAMES = ["label_en", "label_fr", "territory_name", "unit"]
_NUMBERS = ["value", "se", "cv", "ci_low", "ci_high"]
# The columns of earlier releases keep their places.
_FIRST = [
    *(*KEYS, "label_en", "value", "se", "quality"),
    *("value_before", "se_before", "quality_before", "revision", "revision_in_se", "data"),
]


def revisions(before: pd.DataFrame, after: pd.DataFrame, protected: bool = False) -> pd.DataFrame:
    """Return the figures that differ between two tables, with the revision beside the new standard error.

    Args:
        before: An indicator table.
        after: Its revision.
        protected: Whether a figure that `after` leaves out must not show its earlier value.

    Returns:
        A row for each, with its `revision` in its own unit and its `revision_in_se`. It holds the values that may
        not be quoted too: people get `quoted_revisions` of it.
    """
    kept = [*KEYS, *_NAMES, *_NUMBERS, "quality", QUOTE]
    new, old = (with_quote(table)[kept] for table in (after, before))
    both = new.merge(old, how="outer", on=KEYS, suffixes=("", "_before"), sort=False)
    same = both["quality"] == both["quality_before"]
    for column in ("value", "se"):
        same &= np.isclose(both[column], both[f"{column}_before"], rtol=1e-9, equal_nan=True)
    # Where holdings are protected, a figure that is left out is as secret as one that is suppressed.
    secret = (both["quality"] == SUPPRESSED) | (both["quality"].isna() & protected)
    both.loc[secret, [f"{column}_before" for column in _NUMBERS]] = np.nan
    both[QUOTE] = both[QUOTE].fillna(NOTHING)
    both[f"{QUOTE}_before"] = both[f"{QUOTE}_before"].mask(secret).fillna(NOTHING)
    both["revision"] = both["value"] - both["value_before"]
    both["revision_in_se"] = both["revision"] / both["se"].where(both["se"] > 0)
    for column in _NAMES:
        both[column] = both[column].fillna(both.pop(f"{column}_before"))
    moved = both[~same].reset_index(drop=True).assign(data=after["data"].iloc[0])
    return moved[[*_FIRST, *moved.columns.drop(_FIRST)]]


def quoted_revisions(changes: pd.DataFrame) -> pd.DataFrame:
    """Return revisions without the values that may not be quoted, nor their differences."""
    now = changes[QUOTE].isin(SHOWN)
    before = changes[f"{QUOTE}_before"].isin(SHOWN)
    shown = {"value": now, "value_before": before}
    shown |= {column: now & before for column in ("revision", *CAUSES) if column in changes}
    return changes.assign(**{column: changes[column].where(kept) for column, kept in shown.items()})


def causes_in(changes: pd.DataFrame) -> dict[str, Names]:
    """Return the causes that are known to have moved one of these figures."""
    return {name: names for name, names in CAUSES.items() if name in changes and (changes[name].abs() > 0).any()}
