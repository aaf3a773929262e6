"""The one rule for what may be quoted of a figure, which every format and page follows."""

import numpy as np
import pandas as pd

from eo_stats.estimation.table import CAUTION_CV, MODELLED, NOWCAST, UNRELIABLE

#: The column that says what may be quoted of each row.
QUOTE = "quote"
#: The figure, with its interval.
FIGURE = "figure"
#: The figure, as an order of magnitude whose error is unknown.
INDICATIVE = "indicative"
#: The interval alone.
INTERVAL = "interval"
NOTHING = "nothing"
#: Those under which the figure itself is shown.
SHOWN = (FIGURE, INDICATIVE)


def too_uncertain(quality: str, cv: float | None) -> bool:
    """Tell whether a figure should be quoted by its interval alone."""
    return quality == UNRELIABLE or (quality in (MODELLED, NOWCAST) and not (cv is not None and cv <= CAUTION_CV))


def with_quote(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of an indicator table with every value, and the column `QUOTE`. This is what machines get."""
    uncertain = np.fromiter(map(too_uncertain, rows["quality"].tolist(), rows["cv"].tolist(), strict=True), bool)
    value, se, low, high = rows[["value", "se", "ci_low", "ci_high"]].notna().to_numpy().T
    cases = {INTERVAL: uncertain & low & high, NOTHING: uncertain | ~value, INDICATIVE: ~se}
    chosen = np.select(list(cases.values()), range(len(cases)), len(cases))
    return rows.assign(**{QUOTE: pd.array([*cases, FIGURE], "str").take(chosen)})


def quoted(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows without the values that may not be quoted. This is what people get."""
    rows = with_quote(rows)
    return rows.assign(value=rows["value"].where(rows[QUOTE].isin(SHOWN)))
