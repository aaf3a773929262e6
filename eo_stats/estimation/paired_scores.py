"""Scores of several models on one probability sample, and their paired differences.

Every score is a ratio of two totals, so one linearisation gives all their variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.intervals import guarded
from eo_stats.estimation.table import TOTAL

#: The score that decides, and the share of a random sample's variance that a model explains.
ACCURACY = "accuracy"
SAVED = "variance_saved"


@dataclass(frozen=True)
class UnitScores:
    """For each sampled unit (rows) and each metric and category (columns), the terms of a ratio."""

    above: pd.DataFrame
    below: pd.DataFrame

    @classmethod
    def of(cls, used: np.ndarray, terms: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]) -> "UnitScores":
        """Keep the units that are `used`. The others stay in the design with zeros, as outside any domain."""
        above, below = (
            pd.DataFrame({key: pair[side] * used for key, pair in terms.items()}, dtype=float) for side in (0, 1)
        )
        return cls(above, below)

    def linearised(self, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores, how much each unit moves them, and how much it would by one more error."""
        above = self.above.to_numpy()
        below = self.below.to_numpy()
        base = design.weight @ below
        base = np.where(base > 0, base, np.nan)
        value = design.weight @ above / base
        return value, np.nan_to_num((above - value * below) / base), np.nan_to_num((below > 0) / base)


def _explained(observed: np.ndarray, predictors: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's square about the mean that a regression explains, and the whole of it."""
    root = np.sqrt(weight)[:, None]
    y = observed - np.average(observed, weights=weight)
    x = predictors - np.average(predictors, 0, weight)
    residual = y - x @ np.linalg.lstsq(x * root, y * root[:, 0])[0]
    return y**2 - residual**2, y**2


def map_scores(
    design: Design, truth: np.ndarray, mapped: np.ndarray, chances: np.ndarray, used: np.ndarray, classes: Sequence[str]
) -> UnitScores:
    """Score a map. Ground that it leaves without a class counts as wrong.

    The variance saved is that of a simple random sample, whichever map stratified this one, so that none is favoured.

    Args:
        design: That of the labelled points.
        truth: For each point, 1 in the column of its reference class.
        mapped: Likewise, of the map's class.
        chances: The map's probabilities.
        used: Which points to score.
        classes: The columns' codes.
    """
    right = truth * mapped
    saved = [_explained(truth[:, k], chances[:, [k]], design.weight * used) for k in range(len(classes))]
    terms = {(ACCURACY, TOTAL): (right.sum(1), np.ones(len(truth))), (SAVED, TOTAL): tuple(np.sum(saved, 0))}
    for k, code in enumerate(classes):
        terms["users_accuracy", code] = right[:, k], mapped[:, k]
        terms["producers_accuracy", code] = right[:, k], truth[:, k]
        terms[SAVED, code] = saved[k]
    return UnitScores.of(used, terms)


def count_scores(
    design: Design, counted: np.ndarray, auxiliaries: np.ndarray, used: np.ndarray, kinds: np.ndarray
) -> UnitScores:
    """Score a detector. Its accuracy is 1 less its absolute error on the plots, over their trees.

    Args:
        design: That of the counted plots.
        counted: Their trees.
        auxiliaries: What the imagery shows there, the detections in orchards first.
        used: Which plots to score.
        kinds: A category for each plot.
    """
    right = counted - np.abs(auxiliaries[:, 0] - counted)
    terms = {
        (ACCURACY, TOTAL): (right, counted),
        (SAVED, TOTAL): _explained(counted, auxiliaries, design.weight * used),
    }
    terms["detected_over_counted", TOTAL] = auxiliaries[:, 0], counted
    terms |= {(ACCURACY, kind): (right * (kinds == kind), counted * (kinds == kind)) for kind in np.unique(kinds)}
    return UnitScores.of(used, terms)


def estimate_scores(design: Design, scores: UnitScores, less: UnitScores | None = None, tests: int = 1) -> pd.DataFrame:
    """Return each `metric` and `category` with its guarded interval; with `less`, the paired differences.

    `tests` widens the intervals so that as many of them all hold together 95 % of the time.
    """
    value, moves, step = scores.linearised(design)
    if less is not None:
        other, its_moves, _ = less.linearised(design)
        value = value - other
        moves = moves - its_moves
    found = Estimates(value, np.where(np.isnan(value), np.nan, design.totals(moves).variance))
    # Two maps that agree on every sampled point may still differ on one that was not drawn.
    jump = (design.at_risk[:, None] * np.maximum(np.abs(moves), step)).max(0) / 2
    low, high = guarded(found, jump, jump, stdtrit(max(design.degrees_of_freedom, 1), 1 - 0.025 / tests))
    if less is None:
        metric = scores.above.columns.get_level_values(0)
        low = np.where(metric.str.endswith("s_accuracy"), low.clip(0), low)
        high = np.where(metric.str.startswith("detected"), high, high.clip(None, 1))
    table = pd.DataFrame({"value": value, "se": found.se, "ci_low": low, "ci_high": high}, scores.above.columns)
    return table.rename_axis(["metric", "category"]).reset_index()
