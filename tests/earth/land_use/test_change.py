"""Alerts, registers, chained levels, three-year averages and field visits, on a small simulated territory."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.alerts import alert_strata
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import estimate_areas
from eo_stats.earth.land_use.series_estimators import chained_areas
from eo_stats.earth.land_use.unlabelled_months import Anchor
from eo_stats.estimation.design import Estimates
from eo_stats.estimation.intervals import gamma_interval
from eo_stats.estimation.table import finish
from tests.earth.land_use.change_scenarios import artificialisation, field_visits, register, rotation, with_change
from tests.earth.land_use.scenarios import Population
from tests.earth.land_use.test_nowcasts import remapped
from tests.earth.land_use.test_scenarios import CLASSES, GRASS, units  # noqa: F401
from tests.helpers import rows

BUILT = "1"
FOREST = "3"


@pytest.fixture(scope="module")
def land(units):  # noqa: F811
    return Population(units, CLASSES, size=600)


@given(st.integers(0, 60), st.floats(0.5, 500))
def test_with_equal_weights_the_gamma_interval_is_poissons_mid_p(count, weight):
    totals = Estimates(np.array([count * weight]), np.array([count * weight**2]))
    low, high = (limit.item() / weight for limit in gamma_interval(totals, np.array(weight)))

    def mid_p(mean):
        return stats.poisson.cdf(count, mean) - stats.poisson.pmf(count, mean) / 2

    assert mid_p(high) == pytest.approx(0.025, abs=1e-6)
    assert mid_p(low) == pytest.approx(0.975, abs=1e-6) if count else low == 0


def test_a_changed_map_is_a_likely_alert_and_its_margin_or_one_month_a_possible_one():
    before = np.zeros((3, 9, 20), np.float32)
    before[1] = 0.9
    now = before.copy()
    now[1, 4, 4] = 0.1
    now[0, 0, 19] = 0.4
    before[:, 8, 19] = np.nan
    now[2, 8, 19] = 1
    latest = now.copy()
    latest[2, 4, 12] = 0.8
    expected = np.zeros((9, 20))
    expected[2:7, 2:7] = expected[0, 19] = expected[4, 12] = 2
    expected[4, 4] = 1
    assert alert_strata(before, now, latest).tolist() == expected.tolist()
    assert not alert_strata(now, before).any()  # a wood that grows back


@pytest.mark.slow
def test_alerts_sharpen_artificialisation_without_biasing_it(land):
    alone, alerted = (artificialisation(land, GRASS, BUILT, recall, 40, errors=0, share=0.005) for recall in (0, 0.95))
    assert alerted["CV"] < alone["CV"] / 2
    assert alerted["mean over the truth"] == pytest.approx(1, abs=0.08)
    assert alerted["coverage"] >= 0.9


def test_chained_levels_add_up_with_the_flows_whatever_the_new_map(units):  # noqa: F811
    land = Population(units, CLASSES, ("commune",))
    survey = land.survey(0)
    first = finish(estimate_areas(land.frame, survey))
    changed, _ = with_change(land, GRASS, BUILT, 0.01)
    points = survey.points.assign(**changed.loc[survey.points.index, ["earlier_class", "ref_class"]])
    survey = replace(survey, points=points, stratified_by_map=False)
    for frame in (land.frame, remapped(land.frame, "20", FOREST, GRASS)):
        chained = chained_areas(frame, survey, Anchor(Month(2023, 6), first, None))
        table = finish(estimate_areas(frame, survey, chained) + estimate_change(frame, survey, 1, {}))
        net = rows(table, "net_change")["value"].to_numpy()
        assert net[0] > 0
        assert rows(table)["value"].to_numpy() == pytest.approx(rows(first)["value"].to_numpy() + net)
        communes = rows(table, level="commune").groupby("category")["value"].sum()
        assert communes.to_numpy() == pytest.approx(rows(table)["value"].to_numpy())


@pytest.mark.slow
def test_a_register_and_three_years_each_cut_the_error(land):
    assert register(land, [GRASS, FOREST], 30)[f"error of {GRASS} over that without"] < 0.7
    found = rotation(land, FOREST, 30)
    assert found["the average's"] < 0.8 * found["a year's error"]
    assert found["its coverage"] >= 0.9


@pytest.mark.slow
def test_field_visits_take_out_the_interpreters_bias(land):
    found = field_visits(land, GRASS, FOREST, 40)
    assert found["bias without visits"] < -0.1
    assert abs(found["bias with them"]) < 0.02
    assert found["coverage with them"] >= 0.9
