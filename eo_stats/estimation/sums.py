"""Figures for the union of territories whose samples were drawn apart.

Variances add up. Each side of an interval is the root of the sum of the territories' squared sides, so that skewed
intervals stay skewed. The model's error in a nowcast may be the same everywhere, so it adds up in full.
"""

import numpy as np
import pandas as pd

from eo_stats.estimation.intervals import Z
from eo_stats.estimation.table import (
    BACKCAST,
    COUNTS,
    FIGURES,
    GAMMA,
    KEYS,
    MAP_COUNT,
    MISSING,
    MODELLED,
    NOWCAST,
    PROVISIONAL,
    SUPPRESSED,
    SYNTHETIC,
    UNDERCOUNT,
    UNRELIABLE,
    implied_se,
    quality_flags,
)

#: The standard error, and the lengths of the interval's two sides.
ERRORS = ["se", "below", "above"]
#: Their parts that come from sampling, where the rest comes from a model that the territories share.
SAMPLING_ERRORS = [f"sampling_{name}" for name in ERRORS]
SUM = "sum of territories"
WEIGHTED_MEAN = "weighted mean of territories"
_COUNTED = "map count"
_ADDED = ["value", "map_count", "bound_low", "bound_high"]
# A sum takes the first of these flags that one of its terms has.
_INHERITED = [UNDERCOUNT, PROVISIONAL, MAP_COUNT, SYNTHETIC]


def errors_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `ERRORS` of some rows of an indicator table."""
    sides = {"below": rows["value"] - rows["ci_low"], "above": rows["ci_high"] - rows["value"]}
    return rows[["se"]].assign(**sides).clip(lower=0)


def add_up(terms: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each value of `KEYS`, with the sum of its terms.

    With S the sampling part of a term's error, and M the rest in quadrature:

        se^2 = sum of S^2 + (sum of M)^2

    Each side of the interval follows the same rule. Its sampling part is at least 1.96 times that of `se`, and the
    whole is at most the sum of the terms' sides. Of the terms whose sample never met the category, only the largest
    counts, as one sample of the whole would allow once for what it may have missed.

    A sum is unknown if a term is, has no error if a term has none, and is suppressed if a term is.

    Args:
        terms: Rows of indicator tables, with the `SAMPLING_ERRORS` where those are not the whole errors, and with
            each zone's `size`, by which coverage and response are averaged. `by_interval` marks those whose
            quality is judged on their interval, as that of a gamma interval always is.
    """
    group = terms.groupby(KEYS, sort=False).ngroup()

    def total[Values: (pd.Series, pd.DataFrame)](values: Values) -> Values:
        return values.groupby(group).sum(skipna=False)

    rows = terms.groupby(group).first().drop(columns=[*SAMPLING_ERRORS, "size"], errors="ignore")
    rows[_ADDED] = total(terms[_ADDED])
    rows[COUNTS] = total(terms[COUNTS].astype(float)).astype("Int64")
    for column in ("coverage", "response_rate"):
        rows[column] = total(terms[column] * terms["size"]) / total(terms["size"])

    whole = errors_of(terms)
    sampling = np.fmin(whole, terms.reindex(columns=SAMPLING_ERRORS).set_axis(ERRORS, axis=1)).where(whole.notna())
    unmet = (terms["n_category"].astype(float) == 0) & (terms["value"] == 0) & whole["se"].notna()
    squares = total(sampling.mask(unmet, 0, axis=0) ** 2) + sampling.where(unmet, 0, axis=0).groupby(group).max() ** 2
    squares[["below", "above"]] = squares[["below", "above"]].clip(lower=Z**2 * squares["se"], axis=0)
    shared = total(np.sqrt(whole**2 - sampling**2))
    errors = np.minimum(np.sqrt(squares + shared**2), total(whole))
    rows = rows.assign(
        se=errors["se"],
        ci_low=rows["value"] - errors["below"],
        ci_high=rows["value"] + errors["above"],
        cv=errors["se"] / rows["value"].abs().where(rows["value"] != 0),
        interval=np.where(errors["se"].notna(), "combined", ""),
        variance_saved=np.nan,
        since=terms["since"].groupby(group).min(),
        method=np.where((terms["method"] == _COUNTED).groupby(group).all(), _COUNTED, SUM),
    )
    rows["quality"] = _quality(rows, terms, group)
    hidden = rows["quality"] == SUPPRESSED
    rows.loc[hidden, [*FIGURES, *COUNTS, "response_rate"]] = np.nan
    return rows.reset_index(drop=True)


def _quality(rows: pd.DataFrame, terms: pd.DataFrame, group: pd.Series) -> np.ndarray:
    """Return the flag of each sum. It may be `good` though no term is."""

    def any_term(column: str, *values: str) -> pd.Series:
        return terms[column].isin(values).groupby(group).any()

    # For some figures, what the samples may have missed is in the intervals, and not in the standard errors.
    by_interval = ((terms["interval"] == GAMMA) | terms.get("by_interval", False)).groupby(group).any()
    implied = implied_se(rows) / rows["value"].abs().where(rows["value"] != 0)
    cv = rows["cv"].mask(by_interval & (implied > rows["cv"]), implied)
    carried = any_term("method", NOWCAST, BACKCAST)
    cases = {
        SUPPRESSED: any_term("quality", SUPPRESSED),
        MISSING: rows["value"].isna(),
        **{flag: any_term("quality", flag) for flag in _INHERITED},
        UNRELIABLE: carried & (quality_flags(rows, pd.Series(0.0, rows.index)) == UNRELIABLE),
        NOWCAST: carried,
        MODELLED: any_term("quality", MODELLED),
    }
    return np.select(list(cases.values()), list(cases), quality_flags(rows, cv)).astype(object)


def weighted_means(terms: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each value of `KEYS`, with the ratio of the whole from those of its parts.

    With r a part's ratio, D its denominator, and R the result:

        R = sum of D r / sum of D
        a part's error = (D se(r) + |r - R| se(D)) / sum of D

    That error holds whatever the correlation of r and D, which the tables do not give. `add_up` joins the parts.

    Args:
        terms: As for `add_up`, with D in `weight` and its standard error in `weight_se`. Those whose D is 0 are
            left out.
    """
    terms = terms[(terms["weight"] != 0) | (terms["quality"] == SUPPRESSED)]
    group = terms.groupby(KEYS, sort=False).ngroup()
    weights = terms["weight"].groupby(group).transform("sum", skipna=False)
    share = terms["weight"] / weights
    ratio = (share * terms["value"]).groupby(group).transform("sum", skipna=False)
    unsure_weight = (terms["value"] - ratio).abs() * terms["weight_se"].fillna(0) / weights
    scaled = terms[["value", "se", "ci_low", "ci_high", "bound_low", "bound_high"]].mul(share, axis=0)
    scaled["se"] += unsure_weight
    scaled["ci_low"] -= Z * unsure_weight
    scaled["ci_high"] += Z * unsure_weight
    # A count of the map has other denominators, unless it is the figure itself.
    scaled["map_count"] = scaled["value"].where(terms["value"] == terms["map_count"])
    rows = add_up(terms.drop(columns=["weight", "weight_se", *SAMPLING_ERRORS], errors="ignore").assign(**scaled))
    return rows.assign(
        ci_low=rows["ci_low"].clip(lower=terms["ci_low"].groupby(group).min()),
        ci_high=rows["ci_high"].clip(upper=terms["ci_high"].groupby(group).max()),
        method=rows["method"].replace(SUM, WEIGHTED_MEAN),
    )
