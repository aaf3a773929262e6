"""The rule for quoting, applied to the scores of a comparison."""

import pandas as pd

from eo_stats.estimation.paired_scores import ACCURACY
from eo_stats.estimation.table import TOTAL, quality_flags
from eo_stats.publication.quoting import FIGURE, INTERVAL, QUOTE, with_quote


def with_score_quotes(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the scores with `QUOTE`. An accuracy by category is judged as a vintage's is, and a difference by both.

    Args:
        scores: The `model`, `less`, `metric`, `category` and `n_category` of each, with its value, error and interval.
    """
    scores = scores.reset_index(drop=True)
    own = scores[(scores["less"] == "") & scores["metric"].str.endswith(ACCURACY) & (scores["category"] != TOTAL)]
    own = own.assign(cv=own["se"] / own["value"].abs()).reindex(
        columns=[*own.columns, "cv", "response_rate", "bound_low", "bound_high"]
    )
    judged = with_quote(own.assign(quality=quality_flags(own)))
    uncertain = pd.MultiIndex.from_frame(judged.loc[judged[QUOTE] != FIGURE, ["model", "metric", "category"]])
    first, second = (
        pd.MultiIndex.from_frame(scores[[side, "metric", "category"]]).isin(uncertain) for side in ("model", "less")
    )
    return scores.assign(**{QUOTE: pd.Series(FIGURE, scores.index).mask(first | second, INTERVAL)})
