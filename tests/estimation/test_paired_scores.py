"""Paired comparisons, over redraws from simulated populations."""

import numpy as np
import pandas as pd
import pytest

from eo_stats.estimation.design import Design
from eo_stats.estimation.paired_scores import count_scores, estimate_scores, map_scores

SIZE, CLASSES = 60_000, list("abcd")


def maps(first, second):
    """Return the truth, and two maps that are right on exactly these shares of it, and often err together."""
    rng = np.random.default_rng(0)
    truth, hard = rng.choice(4, SIZE, p=[0.6, 0.25, 0.12, 0.03]), rng.normal(size=SIZE)
    wrong = [(hard + rng.normal(size=SIZE)).argsort().argsort() >= share * SIZE for share in (first, second)]
    return truth, [(truth + side * rng.integers(1, 4, SIZE)) % 4 for side in wrong]


def redraws(stratum, sizes, count):
    members = [np.flatnonzero(stratum == h) for h in range(len(sizes))]
    design = Design.of(
        pd.DataFrame({"stratum": np.repeat(range(len(sizes)), sizes)}),
        pd.DataFrame({"stratum": range(len(sizes)), "n_units": map(len, members)}),
    )
    for rng in map(np.random.default_rng, range(count)):
        yield design, np.concatenate([rng.choice(own, n, replace=False) for own, n in zip(members, sizes, strict=True)])


def differences(first, second, sizes, count):
    """The sample is stratified by the first map, with unequal weights, as a real one is."""
    (truth, both), eye, rows = maps(first, second), np.eye(4), []
    for design, drawn in redraws(both[0], sizes, count):
        used = np.ones(len(drawn), bool)
        a, b = (map_scores(design, eye[truth[drawn]], eye[m[drawn]], eye[m[drawn]], used, CLASSES) for m in both)
        rows.append(estimate_scores(design, b, a).iloc[0])
    return pd.DataFrame(rows)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(200, 150, 150, 100), (20, 20, 20, 20)], ids=["600 points", "80 points"])
def test_equally_good_maps_are_called_different_at_most_6_times_in_100(sizes):
    found = differences(0.8, 0.8, sizes, 500)
    assert ((found["ci_low"] > 0) | (found["ci_high"] < 0)).mean() <= 0.06
    assert found["se"].mean() == pytest.approx(found["value"].std(), rel=0.1)
    assert abs(found["value"].mean()) < 3 * found["value"].std() / np.sqrt(500)


def test_a_map_that_is_5_points_better_is_found():
    found = differences(0.8, 0.85, (800, 500, 400, 300), 60)
    assert (found["ci_low"] > 0).mean() >= 0.95
    assert found["value"].mean() == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize(("noise", "least", "most"), [(1, 0, 0.06), (0.4, 0.95, 1)], ids=["equal", "better"])
def test_detectors(noise, least, most):
    rng = np.random.default_rng(0)
    counted = rng.poisson(30 * rng.random(6000)) * (rng.random(6000) < 0.4)
    # The same errors, on other plots.
    errors = np.sqrt(counted) * rng.standard_t(4, 6000)
    again = pd.Series(errors).groupby(counted).transform(rng.permutation).to_numpy()
    both, different = [(counted + errors).round().clip(0), (counted + noise * again).round().clip(0)], []
    for design, drawn in redraws(np.digitize(both[0], [1, 16]), (50, 70, 80), 300):
        kinds, used = np.full(200, "all"), np.ones(200, bool)
        a, b = (count_scores(design, counted[drawn], own[drawn, None], used, kinds) for own in both)
        row = estimate_scores(design, b, a).iloc[0]
        different.append(row["ci_low"] > 0 or row["ci_high"] < 0)
    assert least <= np.mean(different) <= most


def test_the_variance_saved_is_the_populations_whichever_map_stratifies():
    (truth, both), eye = maps(0.8, 0.9), np.eye(4)
    variances = eye[truth].var(0)
    explained = [np.corrcoef(eye[truth][:, k], eye[both[1]][:, k])[0, 1] ** 2 for k in range(4)]
    for stratifying in both:
        design, drawn = next(redraws(stratifying, (3000, 3000, 2000, 1000), 1))
        shown = eye[both[1][drawn]]
        row = estimate_scores(
            design, map_scores(design, eye[truth[drawn]], shown, shown, np.ones(9000, bool), CLASSES)
        ).iloc[1]
        assert row["ci_low"] < variances @ explained / variances.sum() < row["ci_high"] < row["ci_low"] + 0.06
