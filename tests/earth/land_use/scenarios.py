"""Redraws of the default sample of points on ground whose truth is known, with the faults that surveys have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import pandas as pd

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.demo.world import smooth_noise
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import MapTotals, Survey, estimate_areas
from eo_stats.estimation.allocation import design_points, draw_ranks
from eo_stats.estimation.table import KEYS, finish

CONFIDENCE_THRESHOLD = 0.8
KEPT = [*KEYS, "value", "se", "ci_low", "ci_high", "method", "quality", "response_rate", "bound_low", "bound_high"]
#: Changes the labels of a draw's points.
Fault = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def with_simulated_map(cover, inside, damage, **zones):
    """Return the pixels of a true cover, with a map that is a blurred, displaced copy of it with patches of noise."""
    rng = np.random.default_rng(0)
    codes, counts = np.unique(cover[inside], return_counts=True)
    scores = [
        5 * cv2.GaussianBlur(np.roll(cover == code, int(damage), 0).astype(np.float32), (0, 0), damage)
        + damage * smooth_noise(cover.shape, 8, rng)
        + 0.6 * np.log(count)
        for code, count in zip(codes, counts, strict=True)
    ]
    odds = np.exp(np.array(scores)[:, inside].T)
    probabilities = odds / odds.sum(1, keepdims=True)
    units = pd.DataFrame(probabilities, columns=[f"p_{code}" for code in codes])
    return units.assign(
        ref_class=cover[inside].astype(str),
        map_class=codes[probabilities.argmax(1)].astype(str),
        **{level: zone[inside] for level, zone in zones.items()},
    )


@dataclass
class Population:
    """Units of 1 ha, each with its `ref_class`, `map_class`, `p_<class>` and a zone for each level."""

    units: pd.DataFrame
    nomenclature: Nomenclature
    levels: tuple[str, ...] = ()
    stratify_by: str = "territory"
    size: int = 2000

    def __post_init__(self):
        self.units = self.units.assign(territory="total", area_ha=1.0)
        self.levels = ("territory", *(level for level in self.levels if level != "territory"))

    @cached_property
    def frame(self):
        summed = ["area_ha", *self.units.columns[self.units.columns.str.startswith("p_")]]
        cells = self.units.groupby([*self.levels, "map_class"], as_index=False)[summed].sum()
        return MapTotals(cells, self.levels, self.nomenclature)

    def kinds(self):
        """Return each unit's map class, marked if the map is not sure of it."""
        sure = self.units.filter(regex="^p_").max(axis=1) >= CONFIDENCE_THRESHOLD
        return self.units["map_class"] + np.where(sure, "", " doubtful")

    def candidates(self):
        """Return the candidates for strata, and each unit's row among them."""
        probabilities = self.units.filter(regex="^p_")
        kind = self.kinds()
        sums = probabilities.add_prefix("sum_").assign(n_units=1, size=1.0, available=1)
        grouped = sums.groupby([self.units[self.stratify_by].rename("zone"), kind.rename("kind")])
        return grouped.sum().reset_index().assign(fixed=False, boost=1.0), grouped.ngroup()

    @cached_property
    def _design(self):
        cells, cell = self.candidates()
        design = design_points(cells, self.size)
        stratum = design.membership[cell].to_numpy()
        return design.strata, [np.flatnonzero(stratum == h) for h in range(len(design.strata))]

    def survey(self, seed, fault: Fault | None = None):
        strata, members = self._design
        ranks = draw_ranks(strata["n_units"].to_numpy(), strata["drawn"].to_numpy(), seed)
        chosen = np.concatenate([rows[rank] for rows, rank in zip(members, ranks, strict=True)])
        points = self.units.iloc[chosen].assign(stratum=strata["stratum"].to_numpy().repeat(strata["drawn"]))
        points = fault(points, np.random.default_rng(seed)) if fault else points
        return Survey(points, strata, list(dict.fromkeys(["territory", self.stratify_by])), stratified_by_map=True)

    def areas(self, draws, fault: Fault | None = None):
        """Return the published areas of every draw, with the `truth` and whether it is `covered`."""
        tables = (finish(estimate_areas(self.frame, self.survey(seed, fault))) for seed in range(draws))
        # A thousand draws of every class in every commune would not fit in memory.
        present = self.units["ref_class"].unique()
        kept = (own.loc[(own["indicator"] == "area") & own["category"].isin(present), KEPT] for own in tables)
        table = pd.concat(kept, ignore_index=True)
        counts = pd.concat({level: self.units.groupby([level, "ref_class"]).size() for level in self.levels})
        truth = counts.reindex(pd.MultiIndex.from_frame(table[["level", "territory", "category"]]), fill_value=0)
        return beside(table, truth.to_numpy())


def beside(table, truth):
    slack = 1e-4  # in hectares, a square metre: plots cut from a polygon add up to it only so nearly
    return table.assign(truth=truth, covered=(table["ci_low"] - slack <= truth) & (truth <= table["ci_high"] + slack))


def passes_interval(table):
    return (table["bound_low"] < table["ci_low"] - 1e-6) | (table["bound_high"] > table["ci_high"] + 1e-6)


def class_unreadable(ground, code, draws):
    """The interpreter cannot tell on 35 % of one class."""

    def fault(points, rng):
        lost = (points["ref_class"] == code) & (rng.random(len(points)) < 0.35)
        return points.assign(ref_class=points["ref_class"].mask(lost))

    table = ground.areas(draws, fault)
    own = table[(table["level"] == "territory") & (table["category"] == code)]
    return {
        "bias": own["value"].mean() / own["truth"].mean() - 1,
        "good": (own["quality"] == "good").mean(),
        "good, with bounds past the interval": ((table["quality"] == "good") & passes_interval(table)).sum(),
        "coverage": own["covered"].mean(),
    }


def zone_silent(ground, zone, draws):
    """One of the zones that stratify has labels on 35 % of its points."""

    def fault(points, rng):
        # Two labels stay in each stratum, or the month would be held.
        kept = (rng.random(len(points)) < 0.35) | (points.groupby("stratum").cumcount() < 2)
        return points.assign(ref_class=points["ref_class"].where(kept | (points[ground.stratify_by] != zone)))

    table = ground.areas(draws, fault).query("level == @ground.stratify_by")
    own, others = table[table["territory"] == zone], table[table["territory"] != zone]
    return {
        "its response rate": own["response_rate"].mean(),
        "the others'": others["response_rate"].min(),
        "good": (own["quality"] == "good").mean(),
    }


def small_zones(table, level, water):
    """What `Population.areas` gave for zones that the sample was not designed for."""
    own = table[(table["level"] == level) & table["category"].isin(table["category"][table["truth"] > 0])]
    coverage = own[own["truth"] > 0].groupby(KEYS)["covered"].mean()
    dry = own[own["category"].isin(water) & (own["truth"] == 0)]
    return {
        "model-based and good": (own["method"].eq("fay-herriot") & own["quality"].eq("good")).sum(),
        "coverage where the class is present": coverage.mean(),
        "cells under 80 %": (coverage < 0.8).mean(),
        "dry zones whose interval excludes 0": (dry["ci_low"] > 0).mean(),
    }


def unseen_flow(ground, before, after, share, draws):
    """A share of the territory, too small for every sample to meet, has gone from one class to another."""
    rng = np.random.default_rng(0)
    changed = rng.choice(np.flatnonzero(ground.units["ref_class"] == after), round(share * len(ground.units)), False)

    def fault(points, _):
        return points.assign(earlier_class=points["ref_class"].mask(points.index.isin(changed), before))

    tables = [finish(estimate_change(ground.frame, ground.survey(seed, fault), 1, {})) for seed in range(draws)]
    table = pd.concat(tables, ignore_index=True)
    flow = beside(table[table["category"] == f"{before}>{after}"], len(changed))
    return {
        "draws without the flow": (flow["value"] == 0).mean(),
        "standard errors of 0": (table["se"] == 0).sum(),
        "coverage": flow["covered"].mean(),
    }
