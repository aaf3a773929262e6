"""The orchard estimators, on a simulated population of plots whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from eo_stats.estimation.orchards import SIGNS, OrchardSurvey, map_counts

SIZES = {"dense": 1500, "hedgerow": 300, "other trees": 2000, "none": 6000}


def population():
    rng = np.random.default_rng(0)
    kind = np.repeat(list(SIZES), list(SIZES.values()))
    ares = rng.uniform(3, 16, len(kind)) * np.isin(kind, ["dense", "hedgerow"])
    missed = rng.uniform(2, 8, len(kind)) * (kind == "other trees") * (rng.random(len(kind)) < 0.1)
    plots = pd.DataFrame({"stratum": kind, "ares": ares, "unseen_ares": 0.0, "zone": rng.integers(0, 2, len(kind))})
    plots["crowns"] = rng.poisson(2.5 * ares) * (kind == "dense")
    plots["others"] = rng.poisson(12, len(kind)) * (kind == "other trees")
    plots["row_metres"] = ares * 25 * (kind == "hedgerow")
    plots["counted"] = (plots["crowns"] * 1.1 + plots["row_metres"] * 0.9) * rng.normal(1, 0.1, len(kind)) + 2 * missed
    plots["planted"] = ares * rng.normal(0.9, 0.06, len(kind)) + missed
    return plots.assign(counted_crowns=plots["crowns"], counted_ares=ares * (kind == "dense"))


PLOTS = population()
WHOLE = PLOTS.drop(columns="stratum").sum().to_frame().T
STRATA = pd.DataFrame({"stratum": list(SIZES), "n_units": list(SIZES.values())})


def survey(seed, change=lambda sample: sample):
    drawn = [
        PLOTS[PLOTS["stratum"] == name].sample(n, random_state=seed)
        for name, n in zip(SIZES, (70, 20, 70, 40), strict=True)
    ]
    sample = change(pd.concat(drawn))
    return OrchardSurvey(sample, STRATA, WHOLE[SIGNS].iloc[0]), sample


def test_trees_area_and_density_are_unbiased_and_their_errors_honest():
    trees, area = PLOTS["counted"].sum(), PLOTS["planted"].sum() / 100
    draws = [survey(seed)[0].rows(WHOLE, None, "map_count") for seed in range(150)]
    for name, truth in {"trees": trees, "area": area, "density": trees / area}.items():
        rows = pd.concat([draw[name] for draw in draws])
        assert rows["value"].mean() == pytest.approx(truth, rel=0.006)
        assert rows["se"].mean() == pytest.approx(rows["value"].std(), rel=0.2)
        assert ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean() >= 0.92
    assert draws[0]["trees"]["map_count"][0] < 0.5 * trees


def test_the_plots_give_the_trees_a_metre_of_hedgerow_and_zones_add_up():
    found, sample = survey(0)
    zones = found.rows(PLOTS.groupby("zone").sum(numeric_only=True).reset_index(drop=True), sample["zone"], "map_count")
    assert found.trees.worth["row_metres"] == pytest.approx(0.9, abs=0.05)
    assert zones["trees"]["value"].sum() == pytest.approx(found.rows(WHOLE, None, "")["trees"]["value"][0])
    assert zones["trees"]["value"].tolist() == pytest.approx(PLOTS.groupby("zone")["counted"].sum().tolist(), rel=0.06)


def test_without_observed_areas_the_area_is_a_map_count():
    rows = survey(0, lambda sample: sample.assign(planted=np.nan))[0].rows(WHOLE, None, "map_count")
    assert (rows["area"]["quality"][0], np.isnan(rows["area"]["se"][0])) == ("map_count", True)
    assert rows["trees"]["se"][0] > 0


def test_a_map_count_never_passes_for_right_where_there_are_hedgerows():
    cells = PLOTS.groupby("stratum").sum(numeric_only=True).loc[["dense", "hedgerow"]]
    rows = map_counts(pd.concat([cells, WHOLE]), "map_count")["trees"]
    assert rows["quality"].tolist() == ["map_count", "undercount", "undercount"]
    assert rows["value"].isna().tolist() == [False, True, False]
