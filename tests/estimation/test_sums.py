"""Adding up territories' figures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.estimation.intervals import Z
from eo_stats.estimation.sums import add_up, weighted_means
from eo_stats.estimation.table import finish
from tests.earth.land_use.region_scenarios import region_summary, sampled, summed
from tests.earth.land_use.scenarios import Population
from tests.earth.land_use.test_scenarios import CLASSES, units  # noqa: F401


def terms(value, se, **columns):
    value, se = np.array(value, float), np.array(se, float)
    known = {"value": value, "se": se, "ci_low": value - Z * se, "ci_high": value + Z * se, "n": 500, "n_category": 8}
    extra = {name: columns.pop(name) for name in list(columns) if name.startswith(("sampling_", "weight"))}
    rows = pd.DataFrame(known | columns).assign(territory="r", indicator="area", category="1", response_rate=1.0)
    return finish([rows]).assign(size=1.0, **extra)


def only(table):
    (row,) = table.itertuples()
    return row


def test_variances_add_up_and_a_sum_may_be_good_though_no_term_is():
    parts = terms([100] * 9, [35] * 9)
    whole = only(add_up(parts))
    assert set(parts["quality"]) == {"unreliable"}
    assert (whole.value, whole.se, whole.ci_low) == pytest.approx((900, 105, 900 - Z * 105))
    assert (whole.quality, whole.n, whole.n_category) == ("good", 4500, 72)


@given(st.lists(st.tuples(st.floats(1, 1e6), st.floats(0.01, 2), st.floats(0, 1), st.floats(0, 5)), min_size=1))
def test_a_sums_interval_holds_it_and_lies_within_the_sum_of_the_intervals(cases):
    value, cv, down, up = np.array(cases).T
    parts = terms(value, cv * value, ci_low=value * (1 - down), ci_high=value * (1 + up))
    whole = only(add_up(parts))
    slack = 1e-9 * whole.value
    assert parts["ci_low"].sum() - slack <= whole.ci_low <= whole.value <= whole.ci_high
    assert whole.ci_high <= parts["ci_high"].sum() + slack
    if len(cases) == 1:
        assert (whole.ci_low, whole.ci_high) == pytest.approx((parts["ci_low"][0], parts["ci_high"][0]), abs=slack)


def test_a_class_that_no_sample_met_is_allowed_for_once():
    whole = only(add_up(terms([0] * 50, [7] * 50, ci_low=0, ci_high=[30] * 49 + [40], n_category=0)))
    assert (whole.se, whole.ci_low, whole.ci_high) == (7, 0, 40)


def test_the_drift_of_nowcasts_adds_up_in_full():
    sampling = {"sampling_se": 4.0, "sampling_below": 4 * Z, "sampling_above": 4 * Z}
    whole = only(add_up(terms([100] * 4, [5] * 4, method="nowcast", quality="nowcast", **sampling)))
    assert whole.se == pytest.approx(np.hypot(2 * 4, 4 * 3))
    assert (whole.quality, whole.ci_high) == ("nowcast", pytest.approx(400 + Z * whole.se))


def test_what_one_term_lacks_the_sum_lacks():
    unknown = only(add_up(terms([1, np.nan], [1, np.nan])))
    counted = only(add_up(terms([1, 2], [1, np.nan], quality=["", "map_count"])))
    hidden = add_up(terms([1, np.nan], [1, np.nan], map_count=1.0).assign(quality=["good", "suppressed"]))
    assert (np.isnan(unknown.value), unknown.quality) == (True, "missing")
    assert (counted.value, np.isnan([counted.se, counted.ci_low]).all(), counted.quality) == (3, True, "map_count")
    assert hidden[["value", "se", "map_count", "n", "n_category"]].isna().all(axis=None)
    assert hidden["quality"].item() == "suppressed"


def test_a_ratio_is_that_of_the_sums_and_its_error_allows_for_its_weights():
    rng = np.random.default_rng(0)
    areas = rng.normal([100, 300], 10, (4000, 2))
    densities = rng.normal([1000, 200], 20, (4000, 2))
    whole = only(weighted_means(terms([1000, 200, np.nan], [20] * 3, weight=[100, 300, 0], weight_se=10.0)))
    true = ((areas * densities).sum(1) / areas.sum(1)).std()
    assert whole.value == pytest.approx(400)
    assert true < whole.se < 1.5 * true


@pytest.mark.slow
def test_the_intervals_of_a_region_cover(units):  # noqa: F811
    ground = Population(units, CLASSES, size=300)
    found = region_summary(summed(ground, sampled(ground, 120), 4, 400))
    assert found["lowest coverage"] >= 0.94
    assert 0.8 < found["lowest"] <= found["highest"] < 1.5


def test_a_sum_is_flagged_as_its_terms_are_on_the_error_or_on_the_interval():
    wide = terms([100, 0], [20, 5], ci_low=[50, 0], ci_high=[190, 15], n_category=[30, 0])
    assert wide["quality"][0] == add_up(wide)["quality"].item() == "caution"
    for stricter in (wide.assign(interval="gamma"), wide.assign(by_interval=True)):
        assert add_up(stricter)["quality"].item() == "unreliable"
