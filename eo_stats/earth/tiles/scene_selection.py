"""Which scenes each tile is made from."""

from datetime import date
from statistics import fmean

import shapely

from eo_stats.core.periods import Month
from eo_stats.earth.preprocessing.indices import BandSpecification
from eo_stats.earth.settings import ImagerySettings
from eo_stats.earth.sources.scenes import Scene, Source
from eo_stats.earth.sources.stac import Stac
from eo_stats.earth.tiles.records import MonthScenes

_COVERED = 0.999


class _Choice:
    """Gives scenes to tiles, group by group, until each tile is covered."""

    def __init__(self, needs: dict[str, shapely.Geometry], dates: int | None = None) -> None:
        self._needs = needs
        self._dates = dates
        self.lacking = dict(needs)
        self.record: MonthScenes = {"scenes": [], "by_tile": {}}

    def offer(self, scenes: list[Scene]) -> None:
        scenes = sorted(scenes, key=lambda scene: scene.id)
        tree = shapely.STRtree([scene.footprint for scene in scenes])
        places = {}
        for name, rest in list(self.lacking.items()):
            if not len(tree.query(rest, "intersects")):
                continue
            over = sorted(tree.query(self._needs[name], "intersects").tolist())
            if self._dates:
                kept = clearest([scenes[index] for index in over], self._needs[name], self._dates)
                over = [index for index in over if scenes[index].overpass in kept]
            for index in over:
                if index not in places:
                    places[index] = len(self.record["scenes"])
                    self.record["scenes"].append(scenes[index].to_record())
            self.record["by_tile"].setdefault(name, []).extend(places[index] for index in over)
            self.lacking[name] = rest.difference(shapely.union_all(tree.geometries[over]))
            if self.lacking[name].area <= (1 - _COVERED) * self._needs[name].area:
                del self.lacking[name]


def clearest(scenes: list[Scene], area: shapely.Geometry, dates: int) -> set[str]:
    """Return the least cloudy overpasses that show all of an area on some number of dates, as far as they can.

    All are kept if a scene states no cloud cover.
    """
    passes: dict[str, list[Scene]] = {}
    for scene in scenes:
        passes.setdefault(scene.overpass, []).append(scene)
    if len(passes) <= dates or any(scene.cloud_cover is None for scene in scenes):
        return set(passes)
    kept = set()
    # What still lacks a first date, a second, and so on: one side of a swath's edge may have more than the other.
    lacking = [area] * dates
    for name, own in sorted(passes.items(), key=lambda item: fmean(scene.cloud_cover or 0 for scene in item[1])):
        shown = shapely.union_all([scene.footprint for scene in own])
        if lacking[-1].intersection(shown).area > 1e-6 * area.area:
            kept.add(name)
            fewer = [shapely.Polygon(), *lacking[:-1]]
            lacking = [rest.difference(shown).union(less) for rest, less in zip(lacking, fewer, strict=True)]
    return kept


def monthly_scenes(
    sources: list[Source],
    settings: ImagerySettings,
    area: shapely.Geometry,
    needs: dict[str, shapely.Geometry],
    month: Month,
) -> MonthScenes:
    """Take the sources in order: a later one serves only the tiles that the earlier ones leave bare."""
    choice = _Choice(needs, settings.dates_per_month)
    query = (area, month.first_day, month.last_day, BandSpecification(settings.bands).measured)
    for source in sources:
        if choice.lacking:
            scenes, left_out = source.sift(*query) if isinstance(source, Stac) else (source.search(*query), [])
            choice.offer(scenes)
            if left_out:
                choice.record.setdefault("left_out", []).extend(left_out)
    return choice.record


def first_flight_day(settings: ImagerySettings, period: Month) -> date:
    """Return the day of the oldest flight that a period may use."""
    return period.shifted(1 - 12 * settings.flight_years).first_day


def latest_flights(
    sources: list[Source],
    settings: ImagerySettings,
    area: shapely.Geometry,
    needs: dict[str, shapely.Geometry],
    period: Month,
) -> MonthScenes:
    """Take the flights from the newest back, so that a tile's inputs change only when it is flown again."""
    start = first_flight_day(settings, period)
    bands = BandSpecification(settings.bands).bands
    scenes = [scene for source in sources for scene in source.search(area, start, period.last_day, bands)]
    choice = _Choice(needs)
    for day in sorted({scene.acquired for scene in scenes}, reverse=True):
        choice.offer([scene for scene in scenes if scene.acquired == day])
    return choice.record
