"""Years of a simulated territory, month by month: land changes, the map follows the season, and labels err."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.earth.land_use.change_estimators import estimate_change
from eo_stats.earth.land_use.estimators import MapTotals, estimate_areas
from eo_stats.earth.land_use.series_estimators import chained_areas
from eo_stats.earth.land_use.unlabelled_months import Anchor, nowcast_areas
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.nowcast import real_share
from eo_stats.estimation.table import UNMAPPED, finish
from eo_stats.pipeline.samples.readings import MOST_READINGS, awaits_confirmation, decided
from tests.earth.land_use.scenarios import Population, beside
from tests.helpers import rows

START = Month(2020, 1)


def misread(truth, among, errors, rng):
    """Return labels of which a share is wrong. A wrong one is another class, as often as that occurs `among` some."""
    labels = truth.copy()
    wrong = np.flatnonzero(rng.random(len(truth)) < errors)
    while len(wrong):
        labels[wrong] = rng.choice(among, len(wrong))
        wrong = wrong[labels[wrong] == truth[wrong]]
    return labels


def read_twice(before, after, among, errors, rng, *, confirm=True):
    """Return the labels of two dates, once each apparent change has been read as often as the product asks."""
    first = [misread(truth, among, errors, rng) for truth in (before, after)]
    for point in np.flatnonzero(first[0] != first[1]) if confirm else ():
        earlier, now = ({"1": {"class": labels[point]}} for labels in first)
        for reader in range(2, MOST_READINGS + 1):
            if awaits_confirmation(now, earlier, "class"):
                again = misread(np.array([before[point], after[point]], object), among, errors, rng)
                earlier[str(reader)] = {"class": again[0]}
                now[str(reader)] = {"class": again[1]}
        first[0][point] = decided(earlier).get("class")
        first[1][point] = decided(now).get("class")
    return first


@dataclass
class Years:
    """A population whose land changes by 0.3 % a year, a third of it to the class `built`.

    The map shows four changes in five, three months late. Each winter it takes up to `swing` of the territory out of
    its largest class, for its second largest; and each month it flickers on 0.5 % of the units. With `cloud`,
    a strip of up to that share of the territory is not seen from November to February, and changes show up to three
    months later still.
    """

    start: Population
    built: str
    months: int = 60
    swing: float = 0.02
    label_errors: float = 0.02
    cloud: float = 0

    @cached_property
    def _history(self):
        """The true and the mapped class of each unit, as numbers in the nomenclature, for each month."""
        rng = np.random.default_rng(0)
        codes = pd.Index(self.start.nomenclature.codes)
        truth, shown = (
            codes.get_indexer(self.start.units[name]).astype(np.int8) for name in ("ref_class", "map_class")
        )
        count = len(truth)
        when = rng.exponential(12 / 0.003, count)
        into = np.where(rng.random(count) < 1 / 3, codes.get_loc(self.built), misread(truth, truth, 1, rng))
        seen = np.where(rng.random(count) < 0.8, when + 3, np.inf)
        seen += np.random.default_rng(1).integers(4, size=count) * (self.cloud > 0)
        largest, second = np.argsort(-np.bincount(shown))[:2]
        seasonal = rng.random(count) * (shown == largest).mean()
        history = []
        for month in range(self.months):
            winter = self.swing * (1 + np.cos(2 * np.pi * month / 12)) / 2
            mapped = np.where((shown == largest) & (seasonal < winter), second, shown)
            mapped = misread(np.where(seen <= month, into, mapped), shown, 0.005, rng)
            history.append((np.where(when <= month, into, truth).astype(np.int8), mapped.astype(np.int8)))
        return history

    @cached_property
    def _codes(self):
        return np.array(self.start.nomenclature.codes, object)

    def _hectares(self, numbers):
        return pd.Series(np.bincount(numbers, minlength=len(self._codes)).astype(float), self._codes)

    @cached_property
    def _frames(self):
        frames = []
        rng = np.random.default_rng(2)
        for month, (_, mapped) in enumerate(self._history):
            unseen = int(len(mapped) * self.cloud * rng.random()) * (month % 12 in (10, 11, 0, 1))
            hectares = self._hectares(np.roll(mapped, rng.integers(len(mapped)))[unseen:])
            hectares[UNMAPPED] = unseen
            cells = hectares.rename_axis("map_class").reset_index(name="area_ha").query("area_ha > 0")
            cells = cells.assign(territory="total", **{f"p_{code}": 0.0 for code in cells["map_class"]})
            frames.append(MapTotals(cells, ["territory"], self.start.nomenclature))
        return frames

    def _labelled(self, survey, month, last, rng, confirm):
        """Return the anchor of a month in which the panel is labelled, a year after the `last`."""
        truth, mapped = (self._codes[numbers[survey.points.index]] for numbers in self._history[month])
        before, earlier_map = (self._codes[own[survey.points.index]] for own in self._history[max(month - 12, 0)])
        # Wrong labels follow the classes' shares of the territory, which a stratified sample does not have.
        among = self._codes[self._history[month][0][::50]]
        earlier, labels = read_twice(before, truth, among, self.label_errors, rng, confirm=confirm and month >= 12)
        survey = replace(survey, points=survey.points.assign(ref_class=labels, map_class=mapped, earlier_class=earlier))
        frame = self._frames[month]
        parts = estimate_areas(frame, survey, last and chained_areas(frame, survey, last))
        slope = 0.0
        if month >= 12:
            parts += [
                part.assign(since=str(START.shifted(month - 12))) for part in estimate_change(frame, survey, 1, {})
            ]
            true_change, mapped_change = (
                one_hot(pd.Series(now), self._codes) - one_hot(pd.Series(then), self._codes)
                for now, then in ((labels, earlier), (mapped, earlier_map))
            )
            both = pd.notna(labels) & pd.notna(earlier)
            weight = survey.labelled(1, "ref_class", "earlier_class")[1].weight
            slope = real_share(weight, true_change[both], mapped_change[both])
        return Anchor(START.shifted(month), finish(parts), slope)

    def _anchors(self, seed, confirm=True):
        survey = self.start.survey(seed)
        rng = np.random.default_rng(seed)
        anchors = {}
        for month in range(5, self.months, 12):
            anchors[month] = self._labelled(survey, month, anchors.get(month - 12), rng, confirm)
        return anchors

    def areas(self, draws):
        """Return the published areas of every month and draw, beside the truth. The panel is labelled each June."""
        truths = [self._hectares(truth) for truth, _ in self._history]
        tables = []
        for seed in range(draws):
            anchors = self._anchors(seed)
            for month, frame in enumerate(self._frames):
                anchor = anchors[max((own for own in anchors if own <= month), default=5)]
                table = anchor.table if month in anchors else finish(nowcast_areas(frame, anchor, START.shifted(month)))
                areas = rows(table).assign(month=month, draw=seed)
                tables.append(beside(areas, truths[month][areas["category"]].to_numpy()))
        table = pd.concat(tables, ignore_index=True)
        return table[table["truth"] >= 0.001 * len(self.start.units)]

    def changed(self, draws, *, confirm):
        """Return the mean estimate of the area that changed in a year, over the truth."""
        estimated = 0
        true = 0
        for seed in range(draws):
            for month, anchor in self._anchors(seed, confirm).items():
                if month >= 12:
                    estimated += rows(anchor.table, "changed")["value"].item()
                    true += (self._history[month][0] != self._history[month - 12][0]).sum()
        return estimated / true


def monthly_summary(table):
    """What `Years.areas` gave in the months without labels."""
    carried = table[table["method"].isin(["nowcast", "backcast"])]
    errors = (carried[["value", "map_count"]].fillna(0).sub(carried["truth"], axis=0)).abs().sum()
    return {
        "coverage in the worst month": table.groupby("month")["covered"].mean().min(),
        "coverage of the worst class": table.groupby("category")["covered"].mean().min(),
        "error over the map count's": errors["value"] / errors["map_count"],
        "width over a labelled month's": _width(carried) / _width(table.drop(carried.index)),
    }


def _width(table):
    return (table["ci_high"] - table["ci_low"]).mean()
