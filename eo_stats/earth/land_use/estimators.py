"""The land-use table: for each level of zones, the estimator that suits the sample.

A *planned* level's zones are made of whole strata; the others are unplanned domains. A category is a class, a group
of classes, or all the water. T is the estimated total, as in `Design.totals`. The functions return rows of the
indicator table, with areas in hectares.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.core.nomenclatures import ROLES, Nomenclature
from eo_stats.estimation import regression
from eo_stats.estimation.areas import (
    accuracy_rows,
    guarded_areas,
    logical_bounds,
    method_name,
    one_hot,
    planned_areas,
    variance_saved,
)
from eo_stats.estimation.design import Design, Estimates, domain_variables, indicators
from eo_stats.estimation.field_visits import corrected
from eo_stats.estimation.intervals import Interval, Z, korn_graubard
from eo_stats.estimation.response import Response
from eo_stats.estimation.table import (
    MAP_COUNT,
    MODELLED,
    TERRITORY,
    TOTAL,
    UNMAPPED,
    counted,
    figures,
)
from eo_stats.estimation.zones import MODELS, ZoneData, estimate_zones, rake

#: The prefix of the columns of class probabilities.
PROBABILITY_PREFIX = "p_"
# A category that the map gives this share of a zone is taken to be present there.
_EVIDENT_SHARE = 0.1


@dataclass(frozen=True)
class MapTotals:
    """The population totals of the map: the auxiliary information for the whole territory.

    Attributes:
        cells: One row for each combination of zones and `map_class`, with its `area_ha`. For each class, `p_<code>` is
            the sum over its pixels of the class probability times the pixel's hectares.
        levels: The columns of zone codes, `territory` among them.
        nomenclature: The classes.
    """

    cells: pd.DataFrame
    levels: Sequence[str]
    nomenclature: Nomenclature

    @property
    def categories(self) -> list[tuple[str, str, np.ndarray]]:
        """The classes, then their groups, then water: each with its indicator, its code, and 1 on its classes."""
        classes = self.nomenclature.classes
        water = self.roles["water"]
        return [
            *(("area", c.code, own) for c, own in zip(classes, np.eye(len(classes)), strict=True)),
            *(
                ("area_group", g.code, np.array([c.group == g.code for c in classes], float))
                for g in self.nomenclature.groups
            ),
            *([("water_extent", TOTAL, water)] if water.any() else []),
        ]

    @property
    def membership(self) -> np.ndarray:
        """1 where a class is in a category, (classes, categories)."""
        return np.column_stack([members for _, _, members in self.categories])

    @property
    def roles(self) -> dict[str, np.ndarray]:
        """For each role, 1 on the classes that have it, (classes,)."""
        return {role: np.array([c.role == role for c in self.nomenclature.classes], float) for role in ROLES}

    @property
    def coarsest_first(self) -> list[str]:
        """The levels, from the territory down."""
        return sorted(self.levels, key=lambda level: (level != TERRITORY, self.cells[level].nunique()))

    def mapped(self, level: str) -> pd.DataFrame:
        """Return the hectares of each zone (rows) in each map class (columns), with `UNMAPPED` last."""
        areas = self.cells.groupby([level, "map_class"])["area_ha"].sum().unstack(fill_value=0.0)
        return areas.reindex(columns=[*self.nomenclature.codes, UNMAPPED], fill_value=0.0)

    def parent(self, level: str, among: Sequence[str]) -> str:
        """Return the finest level, `among` some, in whose zones those of `level` are nested."""
        pairs = {other: len(self.cells[[level, other]].drop_duplicates()) for other in among}
        nested = [other for other in among if pairs[other] == self.cells[level].nunique()]
        return max(nested, key=lambda other: self.cells[other].nunique())

    def rows(
        self, level: str, mapped: pd.DataFrame, areas: Estimates, interval: Interval | None, **columns: Any
    ) -> pd.DataFrame:
        """Return the rows of a level's areas, each with its map count: the pixel-counting estimate.

        Args:
            level: The level of zones.
            mapped: What `mapped` returns for it.
            areas: The estimates, which broadcast to (zones, categories).
            interval: Their 95 % interval, if they have one.
            **columns: Passed to `figures`.
        """
        matrix = self.membership
        sizes = mapped.to_numpy().sum(1, keepdims=True)
        seen = sizes - mapped[[UNMAPPED]].to_numpy()
        known = np.array([f"{PROBABILITY_PREFIX}{code}" in self.cells for code in self.nomenclature.codes], float)
        # The map says nothing of a class that its model never learnt, nor of a zone that it does not show.
        counts = np.where((seen > 0) & (known @ matrix > 0), mapped.to_numpy()[:, :-1] @ matrix, np.nan)
        kinds, categories = (np.array([category[part] for category in self.categories], object) for part in (0, 1))
        described = {"level": level, "indicator": kinds, "unit": "ha", "map_count": counts, "coverage": seen / sizes}
        return figures(mapped.index, list(categories), areas, interval, **described, **columns)


def map_counts(frame: MapTotals, quality: str = MAP_COUNT) -> list[pd.DataFrame]:
    """Return the map counts of every level, flagged with `quality`, and the area without imagery.

    A map count is the pixel-counting estimate: the area of the pixels that the map gives a class. It has no interval.
    """
    parts = []
    for level in frame.levels:
        mapped = frame.mapped(level)
        named: dict[str, Any] = {"method": "map count", "quality": quality}
        rows = frame.rows(level, mapped, counted(np.array(np.nan)), None, **named)
        hectares = counted(mapped[[UNMAPPED]].to_numpy())
        unmapped = figures(mapped.index, [UNMAPPED], hectares, level=level, indicator="area", unit="ha", **named)
        parts += [rows.assign(value=rows["map_count"]), unmapped]
    return parts


@dataclass(frozen=True)
class Survey:
    """A sample's points for one date.

    Attributes:
        points: `stratum`, `ref_class` (None for a non-respondent), `map_class`, `p_<code>` and a zone for each level.
            Optionally `cluster`, `weight`, `use`, `earlier_class`, `field_class`, and `unscored`, which marks the
            points in the model's training region.
        strata: See `Design.of`.
        planned: The levels whose zones are made of whole strata.
        stratified_by_map: Whether the strata come from the very map that is used now.
        overlap: The hectares that two strata stand for, if alerts have been added.
    """

    points: pd.DataFrame
    strata: pd.DataFrame | None
    planned: Sequence[str] = (TERRITORY,)
    stratified_by_map: bool = False
    overlap: float = 0

    def labelled(self, area: float, *columns: str) -> tuple[pd.DataFrame, Design]:
        """Return the points that have a value in all the `columns`, and their design.

        The weights are scaled to add up to `area`, the territory's hectares.

        Raises:
            DesignError: A stratum has no such point.
        """
        points = self.points.dropna(subset=list(columns))
        strata = self.strata
        if strata is None:
            strata = self.points.groupby("stratum")["weight"].sum().rename("area_ha").reset_index()
        # A stored design cannot be changed, so a stratum that non-response leaves with one point is accepted.
        design = Design.of(points, strata, "area_ha", fpc="cluster" not in points, keep_lonely=True)
        return points, design.scaled_to(area + self.overlap)

    def response(self, design: Design, labelled: pd.DataFrame, level: str, zones: pd.Index) -> Response:
        """Return the response in the `zones` of a level, given the design and the points that `labelled` returned."""
        _, drawn = self.labelled(design.weight.sum() - self.overlap)
        members = indicators(zones.get_indexer(self.points[level]), len(zones))
        return Response.of(drawn, design, self.points.index.isin(labelled.index), members)


def estimate_areas(
    frame: MapTotals, survey: Survey, chained: Mapping[str, tuple[Estimates, Interval]] | None = None
) -> list[pd.DataFrame]:
    """Estimate the areas of every level, so that they add up across classes and across nested zones.

    A planned level gets the stratified estimator (`planned_areas`) if this map made the strata, or if a point lies in
    the model's training region. Otherwise it gets the regression estimator, with p the class probabilities, b their
    `bounded_slope`, and d the indicator of a zone of size A:

        area = b (the zone's total of p) + A T((y - b p) d) / T(d)

    A level that is in `chained` takes those areas and intervals instead. If some points have a `field_class`, y is
    `corrected` by them. The other levels get `estimate_zones`.
    From the coarsest level down, each is then raked to the level above.
    """
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class")
    truth = one_hot(points["ref_class"], frame.nomenclature.codes) @ frame.membership
    solved: dict[str, LevelAreas] = {}
    parts = []
    for level in frame.coarsest_first:
        mapped = frame.mapped(level)
        zone = mapped.index.get_indexer(points[level])
        sizes = mapped.to_numpy().sum(1)
        in_zone = indicators(zone, len(sizes)).T
        category_points = in_zone @ truth
        if chained and level in chained:
            areas, interval = chained[level]
            method = "chained"
        elif level in survey.planned:
            areas, interval, method = _planned(frame, survey, level, points, design, zone, sizes)
        else:
            data = ZoneData(design, truth, mapped.columns.get_indexer(points["map_class"]), zone, mapped.to_numpy())
            areas, interval, method = estimate_zones(data)
        areas, (low, high) = benchmarked(frame, level, areas, interval, sizes, solved, level in survey.planned)
        # Without a point of the class, only a large share of the zone's map can show that it is there.
        low = np.where((category_points > 0) | _evident_on_map(frame, mapped), low, np.minimum(low, 0))
        least, most = logical_bounds(design, truth, zone, sizes)
        response = survey.response(design, points, level, mapped.index)
        columns: dict[str, Any] = {"n": in_zone.sum(axis=1)[:, None], "n_category": category_points, "method": method}
        if method in MODELS:
            columns |= {"interval_name": "model", "quality": MODELLED, "response_rate": response.rate[:, None]}
        else:
            columns |= {"interval_name": "guarded", "variance_saved": variance_saved(areas, sizes, len(points))}
            columns |= response.of_totals(areas.value, truth)
        limits = np.minimum(least, areas.value), np.maximum(most, areas.value)
        solved[level] = LevelAreas(mapped.index, areas)
        parts.append(frame.rows(level, mapped, areas, (low, high), limits=limits, **columns))
    return parts


def _evident_on_map(frame: MapTotals, mapped: pd.DataFrame) -> np.ndarray:
    """Return where the map gives a category so much of a zone that it can hardly all be an error."""
    hectares = mapped.to_numpy()
    return hectares[:, :-1] @ frame.membership >= _EVIDENT_SHARE * hectares.sum(1, keepdims=True)


@dataclass(frozen=True)
class LevelAreas:
    """The final estimates of a level of zones."""

    zones: pd.Index
    areas: Estimates


def benchmarked(
    frame: MapTotals,
    level: str,
    areas: Estimates,
    interval: Interval,
    sizes: np.ndarray,
    solved: dict[str, LevelAreas],
    planned: bool,
) -> tuple[Estimates, Interval]:
    """Rake a level's areas, if need be, so that none is negative and they add up to those of the level above.

    Each interval widens by its estimate's move. An unplanned domain's standard error is at least its share of its
    parent zone's.
    """
    classes = len(frame.nomenclature.classes)
    parent = np.zeros(1, int)
    above = areas
    if solved:
        name = frame.parent(level, list(solved))
        parent = solved[name].zones.get_indexer(frame.cells.groupby(level)[name].first())
        above = solved[name].areas
    value = rake(areas.value[:, :classes], sizes, parent, above.value[:, :classes]) @ frame.membership
    moved = value - areas.value
    low, high = interval
    if planned:
        return Estimates(value, areas.variance), (np.minimum(low, low + moved), np.maximum(high, high + moved))
    share = value / np.where(above.value > 0, above.value, np.inf)[parent]
    variance = np.maximum(areas.variance, np.nan_to_num(share**2 * above.variance[parent]))
    wider = Z * (np.sqrt(variance) - areas.se)
    return Estimates(value, variance), (np.minimum(low, low + moved) - wider, np.maximum(high, high + moved) + wider)


def _planned(
    frame: MapTotals,
    survey: Survey,
    level: str,
    points: pd.DataFrame,
    design: Design,
    zone: np.ndarray,
    sizes: np.ndarray,
) -> tuple[Estimates, Interval, str]:
    """Estimate a planned level: the map serves through the strata if it made them, else through its probabilities."""
    codes = frame.nomenclature.codes
    matrix = frame.membership
    truth = one_hot(points["ref_class"], codes)
    if "field_class" in points:
        truth = corrected(truth, one_hot(points["field_class"], codes), design.weight)
        return *planned_areas(design, truth @ matrix, zone, sizes, short=True), "two-phase"
    # In the training region, only the sampled points were held out, so their errors are not the map's usual ones.
    if survey.stratified_by_map or ("unscored" in points and points["unscored"].any()):
        return *planned_areas(design, truth @ matrix, zone, sizes, short=True), method_name(design)
    names = [f"{PROBABILITY_PREFIX}{code}" for code in codes]
    pool = regression.rare_class_pooling(truth)

    def pooled(table: pd.DataFrame, whole: np.ndarray | float) -> np.ndarray:
        """Give unmapped land to the commonest class, so that the probabilities add up to the whole."""
        probabilities = table.reindex(columns=names).fillna(0.0).to_numpy(float) @ pool
        probabilities[:, truth.sum(0).argmax()] += whole - probabilities.sum(1)
        return probabilities

    by_zone = frame.cells.groupby(level)[[name for name in names if name in frame.cells]].sum()
    predicted, totals = regression.bounded_slope(design, truth, pooled(points, 1.0), pooled(by_zone, sizes))
    residuals = (truth - predicted) @ matrix
    corrections, _ = planned_areas(design, residuals, zone, sizes)
    areas = Estimates(totals @ matrix + corrections.value, corrections.variance)
    fitted = predicted @ matrix + design.stratum_means(residuals)
    return areas, guarded_areas(design, areas, fitted, zone, sizes, short=True), "regression"


def estimate_accuracy_and_uses(
    frame: MapTotals, survey: Survey, areas: pd.DataFrame, uses: Sequence[str] = ()
) -> list[pd.DataFrame]:
    """Return the rows of the map's accuracy, of the forest share, and of the areas by land use.

    The forest share is the published forest area over the published area that is not water. Its variance is that of
    the ratio T(forest) / T(not water). The areas by use are those of `planned_areas`.

    Args:
        frame: The territory.
        survey: Its points.
        areas: The rows from `estimate_areas`.
        uses: The codes of the land uses, if the points record one.
    """
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class")
    codes = frame.nomenclature.codes
    truth = one_hot(points["ref_class"], codes)
    shown = one_hot(points["map_class"], codes)
    # A map is more accurate in its training region than elsewhere, so those points are left out.
    scored = ~points["unscored"].to_numpy(bool)[:, None] if "unscored" in points else 1
    whole = frame.mapped(TERRITORY).index
    response = survey.response(design, points, TERRITORY, whole)
    parts = [accuracy_rows(design, truth, shown * scored, codes, whole[0], response)]
    if frame.roles["forest"].any():
        parts += [_forest_share(frame, survey, level, areas) for level in survey.planned]
    for level in survey.planned if uses else ():
        parts += _by_use(frame, survey, level, uses)
    return parts


def _forest_share(frame: MapTotals, survey: Survey, level: str, areas: pd.DataFrame) -> pd.DataFrame:
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class")
    zones = frame.mapped(level).index
    roles = frame.roles
    zone = zones.get_indexer(points[level])
    count = len(zones)
    truth = one_hot(points["ref_class"], frame.nomenclature.codes)
    forest = truth @ roles["forest"][:, None]
    water = truth @ roles["water"][:, None]
    variance = design.ratios(domain_variables(forest, zone, count), domain_variables(1 - water, zone, count)).variance
    # The values come from the published areas, so that the tables agree.
    own = areas[(areas["level"] == level) & (areas["indicator"] == "area")]
    published = own["value"].to_numpy().reshape(count, -1)
    land = published @ (1 - roles["water"])
    shares = Estimates(published @ roles["forest"] / np.where(land > 0, land, np.nan), variance).reshape(count, 1)
    n = np.bincount(zone, minlength=count)[:, None]
    return figures(
        zones,
        [TOTAL],
        shares,
        korn_graubard(shares, n, design.planned_degrees_of_freedom(zone, count)[:, None]),
        (0, 1),
        level=level,
        indicator="forest_share",
        unit="ratio",
        method=method_name(design),
        interval_name="korn-graubard",
        n=n,
        n_category=np.bincount(zone, forest[:, 0], count)[:, None],
        **survey.response(design, points, level, zones).of_shares(shares.value, land[:, None], forest, 1 - water),
    )


def _by_use(frame: MapTotals, survey: Survey, level: str, uses: Sequence[str]) -> list[pd.DataFrame]:
    points, design = survey.labelled(frame.cells["area_ha"].sum(), "ref_class", "use")
    mapped = frame.mapped(level)
    codes = frame.nomenclature.codes
    zone = mapped.index.get_indexer(points[level])
    sizes = mapped.to_numpy().sum(1)
    response = survey.response(design, points, level, mapped.index)
    in_zone = indicators(zone, len(sizes)).T
    named = {"level": level, "unit": "ha", "method": method_name(design), "interval_name": "guarded"}
    # One cover class at a time, since points by covers by uses would not fit in memory.
    used = one_hot(points["use"], uses)
    blocks = [("use_area", list(uses), True)]
    blocks += [
        ("cover_by_use", [f"{code}|{use}" for use in uses], (points[["ref_class"]] == code).to_numpy())
        for code in codes
    ]
    parts = []
    for indicator, names, covered in blocks:
        truth = used * covered
        areas, interval = planned_areas(design, truth, zone, sizes)
        own = {"indicator": indicator, "n": in_zone.sum(axis=1)[:, None], "n_category": in_zone @ truth}
        own |= response.of_totals(areas.value, truth)
        limits = logical_bounds(design, truth, zone, sizes)
        parts.append(figures(mapped.index, names, areas, interval, limits, **own, **named))
    return parts
