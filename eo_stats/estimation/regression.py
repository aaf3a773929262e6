"""Model-assisted estimators, which use the map's probabilities over the whole territory."""

import numpy as np

from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.table import FEWEST_POINTS


def difference(design: Design, observed: np.ndarray, predicted: np.ndarray, predicted_total: np.ndarray) -> Estimates:
    """Return the known total of predictions, corrected by the sample's estimate of their errors."""
    errors = design.totals(observed - predicted)
    return Estimates(predicted_total + errors.value, errors.variance)


def slope(design: Design, observed: np.ndarray, predicted: np.ndarray) -> float:
    """Return the slope within strata of observations on predictions, common to all the columns."""
    centred = predicted - design.stratum_means(predicted)
    spread = design.weight @ np.square(centred).sum(1)
    return float(design.weight @ (centred * observed).sum(1) / spread) if spread > 1e-12 * design.weight.sum() else 0.0


def bounded_slope(
    design: Design, truth: np.ndarray, chances: np.ndarray, chance_totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return predictions for `difference`, at the points and in total: the probabilities times a slope from 0 to 1.

    The bound keeps a poor map from doing worse than no map. One slope for all classes keeps the
    areas adding up to the territory.
    """
    fitted = float(np.clip(slope(design, truth, chances), 0, 1))
    return fitted * chances, fitted * chance_totals


def pooling(truth: np.ndarray) -> np.ndarray:
    """Return the matrix that gives the probabilities of rare classes to the commonest.

    With so few points, the regression runs low; these classes get the stratified estimate instead.
    """
    points = truth.sum(0)
    return np.eye(len(points))[np.where(points < FEWEST_POINTS, points.argmax(), np.arange(len(points)))]


def calibrated(design: Design, observed: np.ndarray, predictors: np.ndarray, predictor_totals: np.ndarray) -> Estimates:
    """Return the generalised regression estimate on the strata and the predictors, with its g-weighted variance."""
    centred = predictors - design.stratum_means(predictors)
    inverse = np.linalg.pinv((centred * design.weight[:, None]).T @ centred, hermitian=True)
    slopes = inverse @ (centred * design.weight[:, None]).T @ observed
    gap = predictor_totals - design.weight @ predictors
    residuals = observed - design.stratum_means(observed) - centred @ slopes
    g = 1 + centred @ inverse @ gap
    return Estimates(design.weight @ observed + gap @ slopes, design.totals(g[:, None] * residuals).variance)
