"""Land-use figures under the faults that surveys have, on a small simulated territory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eo_stats.core.nomenclatures import Category, Nomenclature
from eo_stats.demo.world import smooth_noise
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import estimate_accuracy_and_uses, estimate_areas
from eo_stats.estimation.table import finish
from tests.earth.land_use.scenarios import (
    Population,
    class_unreadable,
    small_zones,
    unseen_flow,
    with_simulated_map,
    zone_silent,
)
from tests.helpers import rows

GRASS, WATER = "2", "4"
ROLES = {"1": "artificial", GRASS: "", "3": "forest", WATER: "water"}
CLASSES = Nomenclature("four", tuple(Category(c, c, c, int(c), role=role) for c, role in ROLES.items()))


@pytest.fixture(scope="module")
def units():
    """Towns, grass and woods, with one lake, in 4 cantons of 16 communes."""
    cover = np.digitize(smooth_noise((240, 240), 6, np.random.default_rng(1)), [-1.2, 0.1]) + 1
    cover[20:32, 20:32] = int(WATER)
    row, col = np.indices(cover.shape)
    zones = {"canton": (row // 120 * 2 + col // 120).astype(str), "commune": (row // 30 * 8 + col // 30).astype(str)}
    return with_simulated_map(cover, cover > 0, 1.1, **zones)


def test_a_figure_is_not_good_when_unlabelled_points_could_take_it_out_of_its_interval(units):
    def fault(points, _):
        # Few enough for the response rate alone to pass.
        return points.assign(
            ref_class=points["ref_class"].mask((points["ref_class"] == GRASS) & (points.index % 6 == 0))
        )

    table = Population(units, CLASSES).areas(3, fault)
    assert (table["response_rate"] > 0.9).all()
    assert "good" not in set(table["quality"])
    assert class_unreadable(Population(units, CLASSES), GRASS, 3)["good, with bounds past the interval"] == 0


def test_a_point_or_two_without_a_label_leave_a_large_class_good(units):
    table = Population(units, CLASSES).areas(1, lambda points, _: points.assign(ref_class=points["ref_class"][2:]))
    grass = table[table["category"] == GRASS].iloc[0]
    assert (grass["quality"], grass["bound_low"] < grass["bound_high"]) == ("good", True)


def test_each_zone_has_its_own_weighted_response_rate(units):
    found = zone_silent(Population(units, CLASSES, ("canton",), "canton"), "3", 3)
    assert found == {"its response rate": pytest.approx(0.36, abs=0.04), "the others'": 1, "good": 0}


def test_the_response_rate_counts_a_point_by_the_ground_that_it_stands_for(units):
    ground = Population(units, CLASSES)
    survey = ground.survey(0)
    weights = survey.strata.set_index("stratum").eval("area_ha / drawn")
    heavy = survey.points.index[survey.points["stratum"] == weights.idxmax()][:50]
    survey.points.loc[heavy, "ref_class"] = None
    rate = rows(finish(estimate_areas(ground.frame, survey)))["response_rate"].iloc[0]
    assert rate == pytest.approx(1 - 50 * weights.max() / len(units))


def test_model_based_figures_have_their_own_flag_and_a_dry_commune_may_have_no_water(units):
    table = Population(units, CLASSES, ("canton", "commune")).areas(10)
    assert set(rows(table, level="commune")["quality"]) == {"modelled"}
    for level in ("canton", "commune"):
        found = small_zones(table, level, [WATER])
        assert found["dry zones whose interval excludes 0"] == 0
        assert found["coverage where the class is present"] >= 0.94


def test_the_zone_of_the_only_lake_has_the_error_of_the_territorys(units):
    # The map is right about water, but the strata ignore it.
    exact = units.assign(map_class=units["map_class"].replace(WATER, GRASS).mask(units["ref_class"] == WATER, WATER))
    ground = Population(exact, CLASSES, ("canton",))
    points = ground.units.sample(2000, random_state=0).assign(stratum="all")
    strata = pd.DataFrame({"stratum": ["all"], "n_units": len(units), "area_ha": len(units)})
    table = finish(estimate_areas(ground.frame, replace(ground.survey(0), points=points, strata=strata)))
    whole, cantons = (rows(table, "water_extent", level) for level in ("territory", "canton"))
    assert cantons["se"].iloc[0] == pytest.approx(whole["se"].item(), rel=0.02)
    assert (cantons["ci_low"].iloc[1:] == 0).all()


def test_no_figure_from_a_sample_has_a_standard_error_of_zero(units):
    ground = Population(units, CLASSES, ("canton", "commune"))
    found = unseen_flow(Population(units, CLASSES), GRASS, "1", 0.0003, 10)
    assert found["draws without the flow"] > 0
    assert (found["standard errors of 0"], found["coverage"]) == (0, 1)
    survey = ground.survey(0, lambda points, _: points.assign(ref_class=points["map_class"], use="farming"))
    survey.points["earlier_class"] = survey.points["ref_class"]
    areas = estimate_areas(ground.frame, survey)
    others = estimate_accuracy_and_uses(ground.frame, survey, pd.concat(areas), ["farming", "other"])
    table = finish(
        [*areas, *others, *estimate_change(ground.frame, survey, 1, {"territory": pd.Series({"total": -0.01})})]
    )
    assert (table["se"] > 0).all()
    assert table["value"].between(table["ci_low"] - 1e-6, table["ci_high"] + 1e-6).all()


def test_an_interval_holds_at_least_the_points_that_were_seen_and_at_most_the_zone(units):
    ground = Population(units, CLASSES, size=60)
    survey = ground.survey(0)
    survey.points["earlier_class"] = survey.points["ref_class"].mask(np.arange(60) == 0, WATER)
    table = finish([*estimate_areas(ground.frame, survey), *estimate_change(ground.frame, survey, 1, {})])
    for name in ("area", "flow", "gain"):
        assert (rows(table, name)["ci_low"] >= rows(table, name)["n_category"] - 1e-6).all()
        assert (rows(table, name)["ci_high"] <= len(units) + 1e-6).all()
    assert (rows(table, "relative_change")["ci_low"].dropna() >= -1).all()
