import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from eo_stats.core.errors import DesignError
from eo_stats.core.nomenclatures import Category, Nomenclature
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import (
    MapTotals,
    Survey,
    estimate_accuracy_and_uses,
    estimate_areas,
    map_counts,
)
from eo_stats.estimation.allocation import allocate, design_points, size_for
from eo_stats.estimation.design import Design
from eo_stats.estimation.table import finish
from eo_stats.estimation.tree_totals import TreeSurvey
from eo_stats.estimation.zones import ZoneData, estimate_zones
from tests.helpers import rows

CLASSES = Nomenclature(
    "four",
    tuple(
        Category(code, code, code, value, group=group, role=role)
        for value, (code, group, role) in enumerate(
            [("a", "1", "artificial"), ("b", "2", ""), ("f", "2", "forest"), ("w", "2", "water")], 1
        )
    ),
    (Category("1", "one", "un"), Category("2", "two", "deux")),
)
CODES = np.array(CLASSES.codes, object)


def population(seed, communes, units=20_000):
    """Simulated ground with a map that is right four times in five."""
    rng = np.random.default_rng(seed)
    commune = np.sort(rng.integers(0, communes, units))
    mix = rng.dirichlet([1, 6, 4, 0.5], communes)[commune]
    truth = (rng.random(units)[:, None] > mix.cumsum(1)).sum(1).clip(0, 3)
    mapped = np.where(rng.random(units) < 0.8, truth, rng.integers(0, 4, units))
    ground = pd.DataFrame(0.05 + 0.8 * np.eye(4)[mapped], columns=[f"p_{code}" for code in CODES])
    zones = {"territory": "T", "epci": (commune // 5).astype(str), "commune": commune.astype(str)}
    ground = ground.assign(**zones, map_class=CODES[mapped], area_ha=1.0)
    frame = MapTotals(ground.groupby([*zones, "map_class"], as_index=False).sum(), list(zones), CLASSES)
    return ground.assign(ref_class=CODES[truth]), frame


def survey_of(ground, seed, each=100, by_map=True):
    stratum = ground["map_class"] if by_map else pd.Series((ground.index % 3).astype(str))
    strata = stratum.value_counts().rename_axis("stratum").reset_index(name="n_units")
    points = ground.assign(stratum=stratum).groupby("stratum").sample(each, random_state=seed)
    return Survey(points, strata.assign(area_ha=strata["n_units"]), stratified_by_map=by_map)


@given(st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=5), min_size=1, max_size=2))
def test_over_every_possible_sample_total_and_variance_are_unbiased(values):
    strata = pd.DataFrame({"stratum": range(len(values)), "n_units": list(map(len, values))})
    design = Design.of(pd.DataFrame({"stratum": np.repeat(range(len(values)), 2)}), strata)
    draws = itertools.product(*(itertools.combinations(stratum, 2) for stratum in values))
    totals = design.totals(np.array([np.concatenate(draw) for draw in draws], float).T)
    assert totals.value.mean() == pytest.approx(sum(map(sum, values)))
    assert totals.variance.mean() == pytest.approx(totals.value.var(), abs=1e-9)


@pytest.mark.parametrize(("communes", "method"), [(6, "map-assisted"), (80, "fay-herriot")])
@pytest.mark.parametrize("by_map", [True, False])
def test_areas_add_up_across_classes_and_zones(communes, method, by_map):
    ground, frame = population(1, communes)
    table = finish(estimate_areas(frame, survey_of(ground, 1, by_map=by_map)))
    whole, epci, commune = (
        rows(table, level=level).pivot(index="territory", columns="category", values="value") for level in frame.levels
    )
    assert set(rows(table)["method"]) == {"stratified" if by_map else "regression"}
    assert set(rows(table, level="commune")["method"]) == {method}
    assert commune.sum(axis=1).to_dict() == pytest.approx(ground["commune"].value_counts().to_dict())
    assert commune.groupby(lambda code: str(int(code) // 5)).sum().to_numpy() == pytest.approx(epci.to_numpy())
    assert epci.sum().to_numpy() == pytest.approx(whole.iloc[0].to_numpy())
    assert rows(table, "area_group")["value"].sum() == pytest.approx(len(ground))
    assert (
        (table["ci_low"] <= table["value"] + 1e-9) & (table["value"] <= table["ci_high"] + 1e-9) & (table["value"] >= 0)
    ).all()


@pytest.mark.parametrize("by_map", [True, False])
def test_standard_errors_match_the_spread_of_redraws(by_map):
    ground, frame = population(2, 1)
    frame = MapTotals(frame.cells, ["territory"], CLASSES)
    truth = ground["ref_class"].value_counts()[CODES].to_numpy()
    draws = [rows(estimate_areas(frame, survey_of(ground, seed, 300, by_map))[0]) for seed in range(120)]
    value, se, low, high = (
        np.array([draw[column] for draw in draws]) for column in ("value", "se", "ci_low", "ci_high")
    )
    assert (np.abs(value.mean(0) - truth) < 0.3 * se.mean(0)).all()
    assert np.sqrt((se**2).mean(0)) == pytest.approx(value.std(0), rel=0.2)
    assert ((low <= truth) & (truth <= high)).mean() >= 0.94


def test_the_regression_gives_no_negative_area_in_small_planned_zones():
    ground, frame = population(8, 30)
    strata = ground["commune"].value_counts().rename_axis("stratum").reset_index(name="n_units")
    points = ground.assign(stratum=ground["commune"]).groupby("stratum").sample(12, random_state=0)
    table = finish(estimate_areas(frame, Survey(points, strata.assign(area_ha=strata["n_units"]), frame.levels)))
    communes = rows(table, level="commune")
    assert set(communes["method"]) == {"regression"}
    assert ((communes["value"] >= 0) & (communes["ci_low"] <= communes["value"])).all()
    assert communes.groupby("category")["value"].sum().to_numpy() == pytest.approx(rows(table)["value"].to_numpy())


def test_clustered_surveys_get_the_segment_model():
    ground, frame = population(3, 40)
    ground = ground.assign(cluster=ground.index // 10, stratum="all", n_units_in_cluster=10)
    points = ground[ground["cluster"].isin(np.random.default_rng(0).choice(2000, 150, replace=False))]
    table = finish(estimate_areas(frame, Survey(points, pd.DataFrame({"stratum": ["all"], "n_clusters": [2000]}))))
    communes = rows(table, level="commune").set_index(["territory", "category"])
    truth = ground.groupby(["commune", "ref_class"]).size().reindex(communes.index, fill_value=0)
    assert set(communes["method"]) == {"battese-harter-fuller"}
    assert truth.between(communes["ci_low"], communes["ci_high"]).mean() > 0.85


def test_a_zone_without_points_has_no_standard_error():
    ground, frame = population(4, 4)
    survey = survey_of(ground[ground["commune"] != "0"], 0)
    bare = rows(finish(estimate_areas(frame, survey)), level="commune").query("territory == '0'")
    assert set(bare["quality"]) == {"synthetic"}
    assert bare[["se", "ci_low", "ci_high"]].isna().all(axis=None)


def test_non_response_is_reweighted_and_bounded():
    ground, frame = population(5, 1)
    survey = survey_of(ground, 0)
    complete = rows(finish(estimate_areas(frame, survey)))
    survey.points.loc[survey.points.index[::4], "ref_class"] = None
    partial = rows(finish(estimate_areas(frame, survey)))
    assert set(partial["response_rate"]) == {0.75}
    assert "good" in set(complete["quality"]) - set(partial["quality"])
    assert partial["value"].sum() == pytest.approx(len(ground))
    assert complete["value"].between(partial["bound_low"] - 1e-6, partial["bound_high"] + 1e-6).all()


@pytest.mark.parametrize(("kept", "words"), [(0, "no labelled point"), (1, "single")])
def test_a_stratum_with_too_few_points_is_refused_by_name(kept, words):
    sample = pd.DataFrame({"stratum": ["big"] * 5 + ["marsh"] * kept})
    with pytest.raises(DesignError, match=f"{words}.* marsh"):
        Design.of(sample, pd.DataFrame({"stratum": ["big", "marsh"], "n_units": [100, 50]}))


def test_a_stratum_left_with_one_point_is_never_given_zero_variance():
    sample = pd.DataFrame({"stratum": ["big"] * 4 + ["marsh"]})
    design = Design.of(sample, pd.DataFrame({"stratum": ["big", "marsh"], "n_units": [100, 50]}), keep_lonely=True)
    assert design.totals(np.array([1.0, 1, 1, 1, 0])).se == pytest.approx([50 * 100 / 150])


def test_a_class_that_no_point_shows_keeps_an_interval():
    ground, frame = population(6, 1)
    survey = survey_of(ground, 0)
    survey.points["ref_class"] = survey.points["ref_class"].replace("w", "b")
    water = rows(finish(estimate_areas(frame, survey))).set_index("category").loc["w"]
    assert (water["value"], water["quality"]) == (0, "unreliable")
    assert water["ci_high"] == pytest.approx(3 * survey.strata["n_units"].max() / 100, rel=0.01)  # the rule of three


def test_derived_indicators_agree_with_the_areas():
    ground, frame = population(7, 1)
    survey = survey_of(ground, 0)
    points = survey.points
    points["earlier_class"] = points["ref_class"].mask((points["ref_class"] == "a") & (points.index % 4 == 0), "f")
    points["use"] = np.where(points["ref_class"] == "b", "farming", "other")
    areas = estimate_areas(frame, survey)
    parts = estimate_accuracy_and_uses(frame, survey, pd.concat(areas), ["farming", "other"])
    parts += estimate_change(frame, survey, 2, {"territory": pd.Series({"T": 0.01})})
    value = finish(areas + parts).query("level == 'territory'").set_index(["indicator", "category"])["value"]
    built = value["flow", "f>a"]
    assert built > 0
    assert value["net_artificialisation", "total"] == pytest.approx(built / 2) == value["net_forest_loss", "total"]
    assert value["land_consumption_rate", "total"] == pytest.approx(built / (value["area", "a"] - built) / 2)
    assert value["land_consumption_to_population", "total"] == pytest.approx(
        value["land_consumption_rate", "total"] / 0.01
    )
    assert value["forest_share", "total"] == pytest.approx(
        value["area", "f"] / (len(ground) - value["water_extent", "total"])
    )
    assert value["use_area", "farming"] == pytest.approx(value["area", "b"]) == value["cover_by_use", "b|farming"]


def test_the_forest_share_of_a_cluster_sample_has_the_clusters_degrees_of_freedom():
    ground, frame = population(7, 10)
    points = ground.groupby("commune").sample(20, random_state=0).assign(stratum="all", weight=100.0)
    survey = Survey(points.assign(cluster=points["commune"]), None, stratified_by_map=True)
    parts = estimate_accuracy_and_uses(frame, survey, pd.concat(estimate_areas(frame, survey)))
    row = rows(finish(parts), "forest_share").iloc[0]
    # Clopper and Pearson's interval, at the effective size for 200 points in 10 clusters.
    share = row["value"]
    size = share * (1 - share) / row["se"] ** 2 * (stats.t.ppf(0.975, 199) / stats.t.ppf(0.975, 9)) ** 2
    assert row["ci_low"] == pytest.approx(stats.beta.ppf(0.025, size * share, size * (1 - share) + 1), abs=1e-4)
    assert row["ci_high"] == pytest.approx(stats.beta.ppf(0.975, size * share + 1, size * (1 - share)), abs=1e-4)


def test_change_and_use_are_graded_by_their_own_response():
    ground, frame = population(7, 1)
    survey = survey_of(ground, 0)
    points, place = survey.points, np.arange(len(survey.points))
    points["earlier_class"] = points["ref_class"].where(place % 2 == 0)
    points["use"] = pd.Series("farming", points.index).where(place % 4 > 0)
    areas = estimate_areas(frame, survey)
    parts = estimate_accuracy_and_uses(frame, survey, pd.concat(areas), ["farming"]) + estimate_change(
        frame, survey, 2, {}
    )
    table = finish(areas + parts)
    rates = table.groupby("indicator")["response_rate"].agg(set)
    assert rates[["area", "forest_share", "overall_accuracy"]].tolist() == [{1}] * 3
    assert rates[["use_area", "flow", "net_change"]].tolist() == [{0.75}, {0.5}, {0.5}]
    assert set(rows(table, "flow")["quality"]) == {"unreliable"}


def test_map_counts_leave_unknown_what_the_map_cannot_show():
    cells = pd.DataFrame(
        {
            "territory": "T",
            "commune": ["seen", "cloudy"],
            "map_class": ["a", "unmapped"],
            "area_ha": [5.0, 7.0],
            "p_a": [5, 0],
            "p_b": 0,
        }
    )
    table = finish(map_counts(MapTotals(cells, ["territory", "commune"], CLASSES)))
    value = rows(table, level="commune").set_index(["territory", "category"])["value"]
    assert (value["seen", "a"], value["seen", "b"], value["cloudy", "unmapped"]) == (5, 0, 7)
    assert np.isnan(value["seen", "f"])
    assert np.isnan(value["cloudy", "a"])


@given(st.lists(st.tuples(st.integers(1, 5000), st.floats(0.01, 5)), min_size=1, max_size=12), st.integers(24, 3000))
def test_an_allocation_spends_the_budget_within_each_stratums_bounds(strata, budget):
    sizes, spread = (np.array(values) for values in zip(*strata, strict=True))
    drawn = allocate(sizes, spread, sizes, budget)
    assert drawn.sum() == min(budget, sizes.sum())
    assert ((np.minimum(sizes, 2) <= drawn) & (drawn <= sizes)).all()


def test_the_size_for_a_target_precision_reaches_it():
    units = np.array([90_000, 9_000, 1_000])
    cells = pd.DataFrame(np.diag(units) * 0.85 + units[:, None] * 0.05, columns=["sum_p_a", "sum_p_b", "sum_p_c"])
    cells = cells.assign(zone="T", kind=list("abc"), size=units, n_units=units, available=units, fixed=False, boost=1.0)
    size = size_for(cells, 0.05)
    worst = [
        (lambda e: (e["se"] / e["area_ha"]).max())(design_points(cells, n).expected) for n in (size, int(size * 0.8))
    ]
    assert worst[0] <= 0.05 < worst[1]


def test_plots_counted_in_full_do_not_shape_the_ratio():
    sample = pd.DataFrame(
        {"stratum": ["annotated"] * 2 + ["rest"] * 3, "detected": [50, 50, 10, 20, 30], "counted": [50, 50, 20, 40, 60]}
    )
    strata = pd.DataFrame({"stratum": ["annotated", "rest"], "n_units": [2, 100], "detected_total": [100, 2000]})
    row = TreeSurvey(sample, strata).total_row().iloc[0]
    assert row["value"] == pytest.approx(100 + 2 * 2000)
    assert (row["quality"], row["se"] > 0) == ("unreliable", True)


def test_a_class_that_no_point_of_a_zone_meets_still_has_an_error():
    stratum = np.repeat([0, 1], 20)
    truth = np.eye(2)[(np.arange(40) >= 37).astype(int)]
    design = Design(["west", "east"], stratum, np.full(40, 50.0), np.zeros(2))
    areas, _, method = estimate_zones(ZoneData(design, truth, np.zeros(40, int), stratum, np.full((2, 1), 1000.0)))
    # Twenty points of 50 ha, each of which is of the class three times in forty.
    assert (method, areas.variance[0, 1]) == ("map-assisted", pytest.approx(20 * 50**2 * 0.075 * 0.925))
