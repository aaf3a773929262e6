"""Scores of several models on one probability sample, and their paired differences.

Every score is a ratio of two totals, T(u) / T(v), so one Taylor linearisation gives all their variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.intervals import guarded
from eo_stats.estimation.table import TOTAL

#: The score that decides a comparison.
ACCURACY = "accuracy"
#: The R^2 of the observations on a model's output: the share of a simple random sample's variance that it removes.
SAVED = "variance_saved"


@dataclass(frozen=True)
class UnitScores:
    """The sampled units' terms of some ratios, with a row for each unit and a column for each (metric, category).

    Attributes:
        above: The numerators u.
        below: The denominators v.
    """

    above: pd.DataFrame
    below: pd.DataFrame

    @classmethod
    def of(cls, used: np.ndarray, terms: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]) -> UnitScores:
        """Build the terms, with zeros for the units that are not `used`: these stay in the design, outside the domain.

        Args:
            used: Which units to score, (units,).
            terms: For each (metric, category), the numerators and the denominators, each of shape (units,).
        """
        above, below = (
            pd.DataFrame({key: pair[side] * used for key, pair in terms.items()}, dtype=float) for side in (0, 1)
        )
        return cls(above, below)

    def linearised(self, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Linearise the ratios.

        Returns:
            The scores R = T(u) / T(v), (scores,); the linearised variable (u - R v) / T(v), (units, scores); and the
            effect of one more error, 1 / T(v) where v > 0, (units, scores).
        """
        numerators = self.above.to_numpy()
        denominators = self.below.to_numpy()
        base = design.weight @ denominators
        base = np.where(base > 0, base, np.nan)
        value = design.weight @ numerators / base
        return (
            value,
            np.nan_to_num((numerators - value * denominators) / base),
            np.nan_to_num((denominators > 0) / base),
        )


def _explained(observed: np.ndarray, predictors: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's terms of a weighted linear regression's R^2: its explained square, and its total square."""
    root = np.sqrt(weight)[:, None]
    y = observed - np.average(observed, weights=weight)
    x = predictors - np.average(predictors, 0, weight)
    residual = y - x @ np.linalg.lstsq(x * root, y * root[:, 0])[0]
    return y**2 - residual**2, y**2


def map_scores(
    design: Design,
    truth: np.ndarray,
    mapped: np.ndarray,
    probabilities: np.ndarray,
    used: np.ndarray,
    classes: Sequence[str],
) -> UnitScores:
    """Score a land-cover map: its accuracies, and the variance that it saves. A point without a class is wrong.

    The variance saved is the weighted R^2 of each class's indicator on the map's probability of that class; the total
    pools the classes' sums of squares. It ignores the strata, so the map that made them is not favoured.

    Args:
        design: That of the labelled points.
        truth: The one-hot reference classes, (points, classes).
        mapped: The one-hot map classes, (points, classes).
        probabilities: The map's class probabilities, (points, classes).
        used: Which points to score, (points,).
        classes: The columns' codes.
    """
    correct = truth * mapped
    saved = [_explained(truth[:, k], probabilities[:, [k]], design.weight * used) for k in range(len(classes))]
    terms = {(ACCURACY, TOTAL): (correct.sum(1), np.ones(len(truth))), (SAVED, TOTAL): tuple(np.sum(saved, 0))}
    for k, code in enumerate(classes):
        terms["users_accuracy", code] = correct[:, k], mapped[:, k]
        terms["producers_accuracy", code] = correct[:, k], truth[:, k]
        terms[SAVED, code] = saved[k]
    return UnitScores.of(used, terms)


def count_scores(
    design: Design, counted: np.ndarray, auxiliaries: np.ndarray, used: np.ndarray, kinds: np.ndarray
) -> UnitScores:
    """Score a tree detector, from the trees y counted on plots and its detections x in orchards.

        accuracy = 1 - T(|x - y|) / T(y)
        detected over counted = T(x) / T(y)
        variance saved = the weighted R^2 of y on all the auxiliary variables

    Args:
        design: That of the counted plots.
        counted: y, of shape (plots,).
        auxiliaries: The auxiliary variables, with x first, (plots, auxiliaries).
        used: Which plots to score, (plots,).
        kinds: Each plot's category, which gets an accuracy of its own, (plots,).
    """
    right = counted - np.abs(auxiliaries[:, 0] - counted)
    terms = {
        (ACCURACY, TOTAL): (right, counted),
        (SAVED, TOTAL): _explained(counted, auxiliaries, design.weight * used),
    }
    terms["detected_over_counted", TOTAL] = auxiliaries[:, 0], counted
    terms |= {(ACCURACY, kind): (right * (kinds == kind), counted * (kinds == kind)) for kind in np.unique(kinds)}
    return UnitScores.of(used, terms)


def estimate_scores(
    design: Design, scores: UnitScores, baseline: UnitScores | None = None, tests: int = 1
) -> pd.DataFrame:
    """Estimate a model's scores, or their paired differences from a baseline's, with guarded intervals.

    The variance is that of the total of the linearised variable z, or of the difference of the two models' z.
    The interval takes Student's quantile, and J = max w max(|z|, the effect of one more error) / 2.

    Args:
        design: That of the scored units.
        scores: The model's terms.
        baseline: The terms of the model to subtract, on the same units.
        tests: How many intervals must hold together 95 % of the time, for Bonferroni's correction.

    Returns:
        The columns `metric`, `category`, `value`, `se`, `ci_low`, `ci_high`, and `n_category`: its units.
    """
    value, influence, step = scores.linearised(design)
    if baseline is not None:
        baseline_value, baseline_influence, _ = baseline.linearised(design)
        value = value - baseline_value
        influence = influence - baseline_influence
    found = Estimates(value, np.where(np.isnan(value), np.nan, design.totals(influence).variance))
    # Two maps that agree on every sampled point may still differ on one that was not drawn.
    jump = (design.noncertainty_weight[:, None] * np.maximum(np.abs(influence), step)).max(0) / 2
    low, high = guarded(found, jump, jump, stdtrit(max(design.degrees_of_freedom, 1), 1 - 0.025 / tests))
    if baseline is None:
        metric = scores.above.columns.get_level_values(0)
        low = np.where(metric.str.endswith("s_accuracy"), low.clip(0), low)
        high = np.where(metric.str.startswith("detected"), high, high.clip(None, 1))
    table = pd.DataFrame({"value": value, "se": found.se, "ci_low": low, "ci_high": high}, scores.above.columns)
    table["n_category"] = (scores.below > 0).sum()
    return table.rename_axis(["metric", "category"]).reset_index()
