"""Months without labels, and change under label errors, on a small simulated territory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import MapTotals, estimate_areas
from eo_stats.earth.land_use.unlabelled_months import Anchor, nowcast_areas
from eo_stats.estimation.nowcast import real_share
from eo_stats.estimation.table import finish
from tests.earth.land_use.monthly_scenarios import Years, monthly_summary
from tests.earth.land_use.scenarios import Population
from tests.earth.land_use.test_scenarios import CLASSES, units  # noqa: F401
from tests.helpers import rows

JUNE = Month(2024, 6)


@pytest.fixture(scope="module")
def land(units):  # noqa: F811
    return Population(units, CLASSES, ("canton", "commune"))


@pytest.fixture(scope="module")
def june(land):
    return finish(estimate_areas(land.frame, land.survey(0)))


def remapped(frame, commune, old, new):
    """Return a map on which one commune's land of a class has taken another."""
    cells = frame.cells.copy()
    cells.loc[(cells["commune"] == commune) & (cells["map_class"] == old), "map_class"] = new
    return MapTotals(cells, frame.levels, frame.nomenclature)


def carried(frame, table, months, slope=0.0):
    return finish(nowcast_areas(frame, Anchor(JUNE, table, slope), JUNE.shifted(months)))


def test_the_estimate_is_carried_both_ways_with_an_error_that_grows(land, june):
    next_month, next_year, last_year = (carried(land.frame, june, months) for months in (1, 12, -12))
    assert next_year["value"].tolist() == pytest.approx(june["value"].tolist(), abs=1e-6)
    assert (june["se"] < next_month["se"]).all()
    assert (next_month["se"] < next_year["se"]).all()
    assert last_year["se"].tolist() == next_year["se"].tolist()
    assert (set(next_year["method"]), set(last_year["method"])) == ({"nowcast"}, {"backcast"})
    assert set(next_year["quality"]) <= {"nowcast", "unreliable"}


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_a_clear_cut_adds_its_real_share_and_the_interval_reaches_all_of_it_and_none(land, june, slope):
    after = carried(remapped(land.frame, "20", "3", "2"), june, 3, slope)
    before, now = (rows(table).set_index("category").loc["2"] for table in (june, after))
    cut = now["map_count"] - before["map_count"]
    assert cut > 100
    assert now["value"] - before["value"] == pytest.approx(slope * cut)
    assert now["ci_low"] < before["value"] < before["value"] + cut < now["ci_high"]
    assert after["value"].min() >= 0
    for level in ("canton", "commune"):
        sums = rows(after, level=level).groupby("category")["value"].sum()
        assert sums.tolist() == pytest.approx(rows(after)["value"].tolist())


def test_another_models_map_and_a_cloud_move_nothing(land, june):
    for new, slope in (("2", None), ("unmapped", 1)):
        after = carried(remapped(land.frame, "20", "3", new), june, 3, slope)
        own, before = (rows(table, level="commune").query("territory == '20'") for table in (after, june))
        assert own["value"].tolist() == pytest.approx(before["value"].tolist(), rel=0.05, abs=0.1)


def test_merged_communes_get_map_counts_and_the_others_their_nowcasts(land, june):
    cells = land.frame.cells.assign(commune=land.frame.cells["commune"].replace("1", "0"))
    after = rows(carried(replace(land.frame, cells=cells), june, 7), level="commune")
    assert set(after.query("territory == '0'")["quality"]) == {"provisional"}
    assert set(after.query("territory != '0'")["method"]) == {"nowcast"}


def test_the_real_share_is_that_of_the_mapped_changes_which_the_labels_bear_out():
    change = np.tile([1.0, -1.0], (100, 1))
    true = change * (np.arange(100) < 30)[:, None]
    assert real_share(np.ones(100), true, change) == pytest.approx(30 / 101)
    assert real_share(np.ones(100), true, 0 * change) == 0


@pytest.mark.slow
def test_every_month_is_covered_and_is_nearer_the_truth_than_a_map_that_follows_the_season(land):
    found = monthly_summary(Years(replace(land, levels=()), "1", months=24, swing=0.2, label_errors=0).areas(6))
    assert found["coverage in the worst month"] > 0.9
    assert found["error over the map count's"] < 0.2


@pytest.mark.slow
def test_second_readings_take_the_label_errors_out_of_change(land):
    years = Years(replace(land, levels=()), "1", months=24)
    assert years.changed(4, confirm=False) > 10
    # With four classes, two readers who err often give the same one.
    assert 0.7 < years.changed(30, confirm=True) < 2


def test_rates_divide_by_the_time_observed_and_one_photograph_measures_no_change(land):
    survey = land.survey(0)
    points = survey.points
    points = points.assign(earlier_class=points["ref_class"].mask(points.index % 7 == 0, "2"))

    def change(years):
        return estimate_change(land.frame, replace(survey, points=points.assign(years=years)), 1, {})

    one, three = (rows(pd.concat(change(years)), "artificialisation")["value"].item() for years in (1, 3))
    assert one == pytest.approx(3 * three)
    assert one > 0
    assert change(0) == []
