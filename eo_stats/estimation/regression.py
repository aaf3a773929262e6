"""Model-assisted estimators, whose auxiliary variables are known for the whole population.

T and V are the total and its variance, as in `Design.totals`. The difference and generalised regression estimators
are those of Särndal, Swensson and Wretman (1992), Model Assisted Survey Sampling. The bounded slope and the pooling
of rare classes are this project's own.
"""

import numpy as np

from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.table import FEWEST_POINTS


def difference(design: Design, observed: np.ndarray, predicted: np.ndarray, predicted_total: np.ndarray) -> Estimates:
    """Return the difference estimate: the known total of the predictions, plus the estimated total of their errors.

        estimate = X + T(y - x)
        variance = V(y - x)

    Args:
        design: The sample's design.
        observed: y, of shape (units, variables), or (units,) for one.
        predicted: x, of the same shape.
        predicted_total: X, the population total of x, (variables,). It is in hectares if the weights are.
    """
    errors = design.totals(observed - predicted)
    return Estimates(predicted_total + errors.value, errors.variance)


def slope(design: Design, observed: np.ndarray, predicted: np.ndarray) -> float:
    """Return the weighted least-squares slope of y on x within strata, common to all the columns k.

        b = sum_k sum w (x_k - mean_h(x_k)) y_k / sum_k sum w (x_k - mean_h(x_k))^2

    Args:
        design: The sample's design.
        observed: y, of shape (units, variables).
        predicted: x, of the same shape.

    Returns:
        b, or 0 if x does not vary within strata.
    """
    centred = predicted - design.stratum_means(predicted)
    squares = design.weight @ np.square(centred).sum(1)
    return (
        float(design.weight @ (centred * observed).sum(1) / squares) if squares > 1e-12 * design.weight.sum() else 0.0
    )


def bounded_slope(
    design: Design, truth: np.ndarray, probabilities: np.ndarray, probability_totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions b p for `difference`, where b is `slope` clipped to the range from 0 to 1.

    The bound keeps a poor map from doing worse than no map. One slope for all classes keeps the
    areas adding up to the territory. The variance treats b as fixed.

    Args:
        design: The sample's design.
        truth: The one-hot reference classes, (points, classes).
        probabilities: The map's class probabilities p, (points, classes).
        probability_totals: Their population totals, (classes,) or (zones, classes).

    Returns:
        The predictions at the points, and their population totals.
    """
    coefficient = float(np.clip(slope(design, truth, probabilities), 0, 1))
    return coefficient * probabilities, coefficient * probability_totals


def rare_class_pooling(truth: np.ndarray) -> np.ndarray:
    """Return the matrix that moves the probabilities of rare classes to the commonest class.

    Under `FEWEST_POINTS` points, the regression estimator is biased downwards. Left without probabilities, such a
    class gets the stratified estimate instead.

    Args:
        truth: The one-hot reference classes, (points, classes).

    Returns:
        Shape (classes, classes), by which to multiply probabilities on the right.
    """
    points = truth.sum(0)
    return np.eye(len(points))[np.where(points < FEWEST_POINTS, points.argmax(), np.arange(len(points)))]


def greg(design: Design, observed: np.ndarray, predictors: np.ndarray, predictor_totals: np.ndarray) -> Estimates:
    """Return the generalised regression (GREG) estimate, with one intercept for each stratum.

    With c = x - mean_h(x), and M the pseudo-inverse of sum w c c':

        B = M sum w c y
        e = y - mean_h(y) - c' B
        g = 1 + c' M (X - T(x))
        estimate = T(y) + (X - T(x))' B
        variance = V(g e)

    Args:
        design: The sample's design.
        observed: y, of shape (units, variables).
        predictors: The auxiliary variables x, (units, auxiliaries).
        predictor_totals: Their population totals X, (auxiliaries,).

    Returns:
        Arrays of shape (variables,).
    """
    centred = predictors - design.stratum_means(predictors)
    inverse = np.linalg.pinv((centred * design.weight[:, None]).T @ centred, hermitian=True)
    coefficients = inverse @ (centred * design.weight[:, None]).T @ observed
    gap = predictor_totals - design.weight @ predictors
    residuals = observed - design.stratum_means(observed) - centred @ coefficients
    g = 1 + centred @ inverse @ gap
    return Estimates(design.weight @ observed + gap @ coefficients, design.totals(g[:, None] * residuals).variance)
