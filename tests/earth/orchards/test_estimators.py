"""The orchard estimators, on simulated territories whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eo_stats.earth.orchards.estimators import map_counts
from eo_stats.earth.orchards.plot_totals import AREA, OPEN, TREES
from eo_stats.earth.orchards.plot_zones import NO_IMAGERY_ARES
from tests.earth.orchards.scenarios import (
    LEVELS,
    PLOT_ARES,
    Orchards,
    commune_trees,
    simulated_plots,
    territory_figure,
)
from tests.helpers import rows

VALLEY = Orchards(simulated_plots(km2=30, hectares=900, communes=12, missed=0.1, false=0.05))


def relabelled(sample, **labels):
    return replace(sample, plots=sample.plots.assign(**labels))


@pytest.mark.slow
def test_trees_area_and_density_are_unbiased_and_their_errors_honest():
    table = VALLEY.redrawn(100, ["territory"])
    for name in ("trees", "area", "density"):
        own = rows(table, name)
        assert abs((own["value"] - own["truth"]).mean()) < 0.3 * own["se"].mean()
        assert own["se"].mean() == pytest.approx(own["value"].std(), rel=0.2)
        assert own["covered"].mean() >= 0.94
    assert (rows(table, "area")["quality"] == "good").mean() > 0.9
    assert rows(table, "trees")["map_count"].iloc[0] < 0.7 * rows(table, "trees")["truth"].iloc[0]


def test_a_commune_with_a_few_heavy_plots_is_not_swamped_by_them():
    table = Orchards(simulated_plots()).redrawn(10, ["commune"])
    found = commune_trees(table)
    assert found["communes of 1,000 trees given 0"] == found["without an error"] == 0
    assert found["RMSE with 1 to 4 plots"] < found["the map count's"] / 4
    assert found["coverage"] >= 0.94
    assert set(table["quality"]) == {"modelled"}


def test_a_canton_that_has_many_plots_by_chance_is_not_emptied_by_their_residuals():
    ground = Orchards(simulated_plots(missed=0.2))
    # In this draw a plot finds a missed orchard, and one canton has a quarter of the plots in found ones.
    trees = rows(ground.table(ground.sample(63), ["canton"], breakdowns=False), "trees", "canton")
    assert (trees["value"].to_numpy() > ground.cells.groupby("canton")[TREES].sum() / 2).all()


@pytest.mark.slow
def test_a_sample_too_thin_to_meet_the_missed_orchards_is_not_called_precise():
    table = Orchards(simulated_plots(missed=0.2)).redrawn(50, ["territory"])
    area, density = (territory_figure(table, name) for name in ("area", "density"))
    assert area["good"] == 0
    assert area["published CV"] > area["true CV"] / 2
    assert min(area["coverage"], density["coverage"], area["coverage of all good figures"]) >= 0.94


@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([30, 120, 5000]), st.sampled_from(LEVELS[:2]), st.floats(0, 0.5))
def test_figures_add_up_and_stay_within_what_is_possible(seed, size, stratify_by, missed):
    ground = Orchards(simulated_plots(km2=0.8, hectares=45, communes=5, missed=missed), size, stratify_by)
    sample = ground.sample(seed)
    table = ground.table(sample)
    for level in LEVELS:
        plots = sample.plots.groupby(level)
        zones = ground.cells.groupby(level)[["ares", OPEN]].sum().sum(axis=1) / 100
        trees, area = (rows(table, name, level).set_index("territory") for name in ("trees", "area"))
        assert (trees["ci_low"] >= plots[TREES].sum().reindex(zones.index, fill_value=0) - 1e-6).all()
        bare = ((plots.size() * PLOT_ARES - plots[AREA].sum()) / 100).reindex(zones.index, fill_value=0)
        assert (area["ci_high"] <= zones - bare + 1e-6).all()
        for name, own in (("trees", trees), ("area", area)):
            assert own["value"].between(own["ci_low"] - 1e-6, own["ci_high"] + 1e-6).all()
            assert own["value"].sum() == pytest.approx(rows(table, name)["value"].item())
            for part in ("species", "density"):
                sums = rows(table, f"{name}_by_{part}", level).groupby("territory")["value"].sum()
                assert sums.reindex(own.index, fill_value=0).to_numpy() == pytest.approx(own["value"], abs=1e-4)
    if size == 5000:  # every plot is counted
        assert rows(table, "trees", "commune")["value"].to_numpy() == pytest.approx(
            ground.cells.groupby("commune")[TREES].sum()
        )
        assert (rows(table, "trees", "commune")["se"] == 0).all()
    else:
        assert (table["se"].dropna() > 0).all()


def test_ground_that_is_all_orchard_gets_its_whole_area_whatever_the_outlines():
    plots = simulated_plots(km2=1, hectares=40, communes=4, missed=0.1).query("copies == 1")
    ground = Orchards(plots.assign(**{AREA: float(PLOT_ARES)}).reset_index(drop=True), 40)
    area = rows(ground.redrawn(5), "area", "commune")
    assert area["value"].to_numpy() == pytest.approx(area["truth"], rel=1e-3)
    assert area["covered"].all()


def test_an_outline_that_falls_short_adds_to_its_own_species_and_not_to_the_undeclared():
    plots = simulated_plots(km2=1, hectares=40, communes=4).query("ares > 0").reset_index(drop=True)
    ground = Orchards(plots.assign(**{AREA: float(PLOT_ARES)}), 60)
    area = rows(ground.redrawn(3, ["territory"], breakdowns=True), "area_by_species")
    area = area.set_index("category")
    assert area["value"]["undeclared"].max() < 0.01 * area["value"]["OLI"].min()
    assert area["value"]["OLI"].to_numpy() == pytest.approx(area["truth"]["OLI"], rel=0.1)


def test_a_zone_without_imagery_is_not_given_the_zero_that_the_detector_found():
    plots = VALLEY.plots.copy()
    hidden = plots["commune"] == plots.groupby("commune")[TREES].sum().idxmax()
    plots.loc[hidden, ["ares", "crowns", "others", "row_metres", "squares"]] = 0
    plots.loc[hidden, [OPEN, NO_IMAGERY_ARES, "species", "density_class", "kind"]] = [
        16,
        16,
        "undeclared",
        "unknown",
        "unmapped",
    ]
    table = rows(Orchards(plots).redrawn(10, ["commune"]), "trees", "commune")
    own = table[table["territory"] == plots["commune"][hidden].iloc[0]]
    assert (own["value"] > own["truth"] / 5).all()
    assert own["covered"].mean() >= 0.9


def test_plots_that_find_no_orchard_leave_every_figure_an_error():
    table = VALLEY.table(relabelled(VALLEY.sample(0), counted=0.0, planted=0.0)).dropna(subset="value")
    assert (table["value"] == 0).all()
    assert (table["se"] > 0).all()


def test_each_zone_has_its_own_response_rate():
    ground = replace(VALLEY, stratify_by="canton", size=400)
    sample = ground.sample(0)
    silent = (sample.plots["canton"] == 0) & (sample.plots.groupby("stratum").cumcount() % 3 == 2)
    trees = rows(ground.table(relabelled(sample, counted=sample.plots[TREES].mask(silent))), "trees", "canton")
    assert trees["response_rate"].tolist() == pytest.approx([2 / 3, 1], abs=0.04)
    assert trees["quality"].iloc[0] != "good"


def test_without_observed_areas_the_area_is_a_map_count():
    table = VALLEY.table(relabelled(VALLEY.sample(0), planted=np.nan))
    assert (rows(table)["quality"].item(), np.isnan(rows(table)["se"].item())) == ("map_count", True)
    assert rows(table, "trees")["se"].item() > 0


def test_a_map_count_never_passes_for_right_where_there_are_hedgerows():
    cells = VALLEY.plots.groupby("kind").sum(numeric_only=True).loc[["dense", "uncounted orchards"]]
    trees = map_counts(pd.concat([cells, cells.sum().to_frame().T]), "map_count")["trees"]
    assert trees["quality"].tolist() == ["map_count", "undercount", "undercount"]
    assert trees["value"].isna().tolist() == [False, True, False]
