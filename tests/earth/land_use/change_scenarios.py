"""Redraws that measure what alerts, a register, three-year averages and field visits gain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.change_estimators import AlertSample, estimate_change
from eo_stats.earth.land_use.estimators import estimate_areas
from eo_stats.earth.land_use.series_estimators import three_year_averages
from eo_stats.earth.land_use.unlabelled_months import Anchor
from eo_stats.estimation.intervals import Z
from eo_stats.estimation.table import TERRITORY, finish
from tests.earth.land_use.monthly_scenarios import misread, read_twice
from tests.earth.land_use.scenarios import Population, beside
from tests.helpers import rows


def with_change(land, before, after, share):
    """Return the units, of which a share of the territory has gone from one class to another since an earlier date."""
    units = land.units
    source = np.flatnonzero(units["ref_class"] == before)
    changed = np.isin(np.arange(len(units)), np.random.default_rng(0).choice(source, round(share * len(units)), False))
    return units.assign(earlier_class=units["ref_class"], ref_class=units["ref_class"].mask(changed, after)), changed


def _alert_strata(changed, likely, recall):
    """Return each unit's stratum, or -1. There are two for each month, the likely alerts and the possible ones.

    Of the likely ones, 40 % are real. The possible ones cover 1 % of the territory.
    """
    rng = np.random.default_rng(1)
    luck = rng.random(len(changed))
    false = 1.5 * likely * changed.mean()
    kind = np.where(changed, np.digitize(luck, [likely, recall]), np.digitize(luck, [false, false + 0.01]))
    return np.where(kind < 2, 2 * rng.integers(12, size=len(changed)) + kind, -1)


def artificialisation(land, before, built, recall, draws, errors=0.02, share=0.001):
    """A year builds on a share of the territory, and 24 points a month are drawn among alerts with some recall.

    Four fifths of what the alerts hold is among the likely ones. With a recall of 0 the panel is alone.
    """
    units, changed = with_change(land, before, built, share)
    units = units[[TERRITORY, "earlier_class", "ref_class"]].astype(object)
    stratum = _alert_strata(changed, 0.8 * recall, recall)
    members = [np.flatnonzero(stratum == number) for number in range(24)]
    sizes = [len(own) for own in members]
    strata = pd.DataFrame({"stratum": [f"alerts {number}" for number in range(24)], "n_units": sizes, "area_ha": sizes})
    among = units["ref_class"].to_numpy()[::50]
    tables = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        survey = land.survey(seed)
        true = units.loc[survey.points.index]
        earlier, now = read_twice(true["earlier_class"].to_numpy(), true["ref_class"].to_numpy(), among, errors, rng)
        survey = replace(survey, points=survey.points.assign(earlier_class=earlier, ref_class=now))
        if recall:
            points = units.iloc[np.concatenate([rng.choice(own, min(12, len(own)), False) for own in members])]
            read = {name: misread(points[name].to_numpy(), among, errors, rng) for name in points.columns[1:]}
            points = points.assign(stratum=strata["stratum"].to_numpy()[stratum[points.index]], **read)
            covered = {unit: f"alerts {stratum[unit]}" for unit in survey.points.index if stratum[unit] >= 0}
            survey = AlertSample(points.set_axis(-1 - points.index), strata, covered).added_to(survey)
        tables.append(rows(finish(estimate_change(land.frame, survey, 1, {})), "artificialisation"))
    table = beside(pd.concat(tables), changed.sum())
    return {
        "mean over the truth": table["value"].mean() / changed.sum(),
        "CV": table["value"].std() / changed.sum(),
        "coverage": table["covered"].mean(),
        "lower limit over the truth": table["ci_low"].mean() / changed.sum(),
    }


def small_flow(land, before, after, draws):
    """A flow of 0.3 % of the territory, with its interval beside the guarded one."""
    units, changed = with_change(land, before, after, 0.003)
    tables = []
    for seed in range(draws):
        survey = land.survey(seed)
        points = survey.points.assign(**units.loc[survey.points.index, ["earlier_class", "ref_class"]])
        table = finish(estimate_change(land.frame, replace(survey, points=points), 1, {}))
        flow = table[table["category"] == f"{before}>{after}"]
        jump = survey.labelled(len(units), "ref_class")[1].weight.max()
        half = Z**2 * jump / 2 + Z * np.hypot(flow["se"] * (flow["value"] > 0), Z * jump / 2)
        tables.append(flow.assign(guarded=half + np.minimum(half, flow["value"])))
    table = beside(pd.concat(tables), changed.sum())
    return {
        "coverage": table["covered"].mean(),
        "width over the guarded interval's": (table["ci_high"] - table["ci_low"]).sum() / table["guarded"].sum(),
        "lower limits of 0": (table["ci_low"][table["value"] > 0] < 1e-3).mean(),
    }


class Declared(Population):
    """Land whose units may be `declared`, which makes them strata of their own."""

    def kinds(self):
        return super().kinds() + np.where(self.units["declared"], " declared", "")


def register(land, farmland, draws, wrong=0.0):
    """90 % of the land of some classes is declared, a share of it in the wrong one of them."""
    rng = np.random.default_rng(0)
    units = land.units.copy()
    declared = units["ref_class"].isin(farmland) & (rng.random(len(units)) < 0.9)
    truth = units["ref_class"][declared].to_numpy(object)
    units.loc[declared, "map_class"] = misread(truth, truth, wrong, rng)
    for name in units.filter(regex="^p_"):
        units.loc[declared, name] = (units["map_class"][declared] == name[2:]).astype(float)
    with_register = Declared(units.assign(declared=declared), land.nomenclature).areas(draws)
    own, without = (table[table["category"].isin(farmland)] for table in (with_register, land.areas(draws)))
    ratios = own.groupby("category")["value"].std() / without.groupby("category")["value"].std()
    return {
        **{f"error of {code} over that without": ratio for code, ratio in ratios.items()},
        "lowest coverage": with_register.query("truth >= 0.001 * @units.shape[0]")
        .groupby("category")["covered"]
        .mean()
        .min(),
    }


def rotation(land, code, draws):
    """Each year observes its own third of the points."""
    third = replace(land, size=land.size // 3)
    tables = []
    for seed in range(draws):
        years = [
            Anchor(Month(2020 + year, 6), finish(estimate_areas(land.frame, third.survey(3 * seed + year))), None)
            for year in range(3)
        ]
        table = finish([years[1].table, *three_year_averages(land.frame, [TERRITORY], years)])
        tables.append(table[table["indicator"].isin(["area", "average_area"]) & (table["category"] == code)])
    by_kind = beside(pd.concat(tables), (land.units["ref_class"] == code).sum()).groupby("indicator")
    spread = by_kind["value"].std()
    return {
        "a year's error": spread["area"],
        "the average's": spread["average_area"],
        "its coverage": by_kind["covered"].mean()["average_area"],
    }


def field_visits(land, true, mistaken, draws):
    """Interpreters take 15 % of one class for another, and a quarter of the points are visited."""

    def fault(points, rng, visited):
        slips = (points["ref_class"] == true) & (rng.random(len(points)) < 0.15)
        seen = {"field_class": points["ref_class"].where(rng.random(len(points)) < 0.25)} if visited else {}
        return points.assign(ref_class=points["ref_class"].mask(slips, mistaken), **seen)

    found = {}
    for name, visited in (("without visits", False), ("with them", True)):
        own = land.areas(draws, lambda points, rng, visited=visited: fault(points, rng, visited))
        own = own[own["category"] == true]
        found |= {
            f"bias {name}": own["value"].mean() / own["truth"].mean() - 1,
            f"coverage {name}": own["covered"].mean(),
        }
    return found
