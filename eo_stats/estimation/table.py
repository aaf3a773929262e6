"""The indicator table, which every product and command gives.

A *map count* is the pixel-counting estimate: what the map or the detector gives alone, without a sample.
It carries the model's errors as a bias, and has no standard error.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.estimation.design import Estimates
from eo_stats.estimation.intervals import Interval, Z

#: The level, and the code by default, of the whole territory.
TERRITORY = "territory"
TOTAL = "total"
#: The map class of land without imagery.
UNMAPPED = "unmapped"

# The quality flags, which docs/methods.md defines.
GOOD = "good"
CAUTION = "caution"
UNRELIABLE = "unreliable"
MAP_COUNT = "map_count"
PROVISIONAL = "provisional"
SYNTHETIC = "synthetic"
MISSING = "missing"
SUPPRESSED = "suppressed"
#: A map count that leaves out hedgerow orchards.
UNDERCOUNT = "undercount"
#: A prediction of a small-area model, whose error holds on average over zones.
MODELLED = "modelled"
#: Carried from a labelled month. The flag serves both ways; the method of an earlier month is `backcast`.
NOWCAST = "nowcast"
BACKCAST = "backcast"
#: The name of the interval of gross change.
GAMMA = "gamma"
#: With fewer sampled units of its category, a figure is `unreliable`.
FEWEST_POINTS = 10
#: The largest CV of a `good` figure, and of one to use with `caution`.
GOOD_CV = 0.15
CAUTION_CV = 0.30

#: The column of an annual table that gives the month which its levels describe.
REFERENCE_MONTH = "reference_month"

KEYS = ["level", "territory", "indicator", "category"]
#: The columns that say something of a figure, and so are emptied when it is suppressed.
FIGURES = ["value", "se", "ci_low", "ci_high", "cv", "map_count", "variance_saved", "bound_low", "bound_high"]
COUNTS = ["n", "n_category"]
COLUMNS = [
    *("territory", "period", "indicator", "category", "unit"),
    *("value", "se", "ci_low", "ci_high", "n", "method", "quality"),
    *("level", "territory_name", "label_en", "label_fr", "since", "interval", "cv", "n_category", "map_count"),
    *("variance_saved", "response_rate", "bound_low", "bound_high", "coverage", "data"),
]
NUMBERS = [*FIGURES, "response_rate", "coverage"]


def figures(
    zones: Sequence[str] | pd.Index,
    categories: Sequence[str],
    estimates: Estimates,
    interval: Interval | None = None,
    limits: tuple[Any, Any] = (0, np.inf),
    **columns: Any,
) -> pd.DataFrame:
    """Return rows of the indicator table, one for each zone and category.

    Sampled units that all agree give a variance of 0, though unsampled ones may differ. Such a figure gets the
    standard error of the interval's longer side over z^2 sqrt(2). For the guarded interval that is J / sqrt(2), the
    error of half a unit that differs, as under Jeffreys's prior. This floor is the project's own rule.

    Args:
        zones: The zones' codes.
        categories: The categories' codes.
        estimates: The figures, which broadcast to (zones, categories).
        interval: Their 95 % interval, if they have one.
        limits: The possible range, to which the interval and the non-response bounds are clipped.
        **columns: Other columns: each a constant, or an array that broadcasts to (zones, categories). The column
            `interval` is given as `interval_name`.
    """
    shape = (len(zones), len(categories))
    low, high = (np.clip(end, *limits) for end in interval) if interval else (np.nan, np.nan)
    floor = np.maximum(high - estimates.value, estimates.value - low) / Z**2 / np.sqrt(2)
    se = np.where(estimates.se < 1e-6 * floor, floor, estimates.se)
    arrays = {"value": estimates.value, "se": se, "ci_low": low, "ci_high": high, **columns}
    arrays |= {name: np.clip(arrays[name], *limits) for name in ("bound_low", "bound_high") if name in arrays}
    if "interval_name" in arrays:
        arrays["interval"] = arrays.pop("interval_name")
    rows = {
        name: value if np.ndim(value) == 0 else np.broadcast_to(value, shape).ravel() for name, value in arrays.items()
    }
    keys = {
        "territory": np.asarray(zones, object).repeat(shape[1]),
        "category": np.tile(np.asarray(categories, object), shape[0]),
    }
    return pd.DataFrame({**keys, **rows})


def counted(values: np.ndarray) -> Estimates:
    """Return map counts as figures without a standard error."""
    return Estimates(values, np.full(values.shape, np.nan))


def implied_se(table: pd.DataFrame) -> pd.Series:
    """Return the standard error with which a normal interval would be as wide as each row's."""
    return (table["ci_high"] - table["ci_low"]) / (2 * Z)


def quality_flags(table: pd.DataFrame, cv: pd.Series | None = None) -> np.ndarray:
    """Return the quality flag of each design-based figure, from its CV, its sample size and its response.

    Args:
        table: Rows of the indicator table.
        cv: Coefficients of variation to use instead of the table's own.
    """
    cv = table["cv"] if cv is None else cv
    # The change that a sample has not met is in this interval, and not in the standard error.
    if "interval" in table:
        implied = implied_se(table) / table["value"]
        cv = cv.mask((table["interval"] == GAMMA) & (implied > cv), implied)
    few = table["n_category"].astype(float) < FEWEST_POINTS
    # A figure from take-all strata alone has no sampling error, however few its points.
    exact = np.isclose(table["ci_low"], table["ci_high"], rtol=1e-9)
    # Non-response can bias a figure in ways that its standard error does not show.
    response = table["response_rate"].fillna(1)
    slack = 1e-9 * table["value"].abs()
    bounds_outside = (table["bound_low"] < table["ci_low"] - slack) | (table["bound_high"] > table["ci_high"] + slack)
    flags = {
        MISSING: table["value"].isna(),
        SYNTHETIC: table["se"].isna(),
        GOOD: (exact | (~few & (cv <= GOOD_CV))) & (response >= 0.9) & ~bounds_outside,
        CAUTION: (exact | (~few & (cv <= CAUTION_CV))) & (response >= 0.7),
    }
    return np.select(list(flags.values()), list(flags), UNRELIABLE).astype(object)


def finish(parts: Sequence[pd.DataFrame], **constants: str) -> pd.DataFrame:
    """Join rows into the indicator table, with every column, the CV and the quality flag.

    Args:
        parts: Rows from `figures`. One that has a value and a `quality` keeps its flag.
        **constants: Columns that are the same in every row, such as `period`.
    """
    table = pd.concat([part.dropna(axis=1, how="all") for part in parts], ignore_index=True).assign(**constants)
    table = table.reindex(columns=COLUMNS)
    table[NUMBERS] = table[NUMBERS].astype(float)
    table[COUNTS] = table[COUNTS].astype(float).round().astype("Int64")
    for column in table.columns.difference([*NUMBERS, *COUNTS]):
        table[column] = table[column].astype(object).where(table[column].notna(), "")
    table["cv"] = table["se"] / table["value"].abs().where(table["value"] != 0)
    table["quality"] = np.where(
        (table["quality"] == "") | table["value"].isna(), quality_flags(table), table["quality"]
    )
    table["level"] = table["level"].replace("", TERRITORY)
    table.loc[table["se"].isna(), "interval"] = ""
    return table
