"""The sampling frame of points, stratified by a land-cover map: designing a sample, and drawing it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from rasterio.features import geometry_mask
from scipy.spatial import KDTree

from eo_stats.core import progress
from eo_stats.core.errors import DesignError
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.earth.geo.crs import LONLAT, to_crs
from eo_stats.earth.geo.grid import outline_of, pixels_at
from eo_stats.earth.geo.point_index import counts_in
from eo_stats.earth.land_use.classes import land_settings
from eo_stats.earth.land_use.predict import CELLS, LandMap, TileMap
from eo_stats.earth.land_use.register import DECLARED
from eo_stats.earth.land_use.same_map import with_digests
from eo_stats.earth.land_use.settings import PointSampleSettings
from eo_stats.earth.tiles.class_maps import CONFIDENCE
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.estimation.allocation import PointDesign, design_points, draw_ranks
from eo_stats.estimation.table import TERRITORY, UNMAPPED
from eo_stats.pipeline.samples.versions import WAVES, Sample, Samples, named_units
from eo_stats.publication.records import SampleOrigin
from eo_stats.publication.vintages import Vintages

DEFAULT_SIZE = 2000
#: The kind of the pixels whose map class has changed since `change_since`.
CHANGE = "change"
#: The kind of a large training region, where only the points that were held out of training may be drawn.
RESERVE = "reserve"
#: The confidence threshold, in percent. A pixel whose class has a lower probability is `doubtful`.
CONFIDENCE_THRESHOLD = 80
# Up to this share of the territory, the training region is stratified by the map like any other land.
_SMALL_REGION = 0.1


@dataclass(frozen=True)
class PointFrame:
    """The sampling frame: the pixels of a territory, each in a stratum.

    Attributes:
        plan: The run whose map stratifies the sample.
        map_key: That map's key in the store.
        settings: The sample's settings.
    """

    plan: Plan
    map_key: str
    settings: PointSampleSettings

    @cached_property
    def _map(self) -> LandMap:
        return LandMap(self.plan, self.map_key)

    @property
    def codes(self) -> list[str]:
        """The classes that the map knows."""
        return self._map.codes

    @cached_property
    def _kinds(self) -> list[str]:
        declared = [f"{code} declared" for code in self.codes if land_settings(self.plan).declared]
        return [*self.codes, UNMAPPED, *(f"{code} doubtful" for code in self.codes), CHANGE, RESERVE, *declared]

    @property
    def _level(self) -> str:
        return self.settings.stratify_by or TERRITORY

    @property
    def fewest(self) -> int:
        """The smallest sample size of a stratum: two points in each wave, so that each year has a variance."""
        return 2 * (WAVES if self.settings.rotation else 1)

    @cached_property
    def _earlier(self) -> LandMap | None:
        if self.settings.change_since is None:
            return None
        vintage = Vintages(self.plan.store, self.plan.product).current(Month.parse(self.settings.change_since))
        if vintage is None:
            raise DesignError(f"change_since is {self.settings.change_since}, which has no map. Run that month first.")
        earlier = Plan.load(self.plan.workspace, vintage.lineage["plan"])
        if not earlier.has_tiles_of(self.plan):
            raise DesignError(f"The map of {self.settings.change_since} is on another grid. Run that month again.")
        return LandMap(self.plan, vintage.lineage["map"])

    def pixels(self, name: str) -> tuple[TileMap, np.ndarray, np.ndarray]:
        """Stratify the pixels of the tile of this name.

        Returns:
            The tile's map, and two arrays with an entry for each of its pixels inside the territory: the number of the
            pixel's candidate stratum (its zone and kind), and whether it may be drawn.
        """
        tile = self._map.tile(name)
        count = len(self.codes)
        confidence = tile.read(CONFIDENCE)[0]
        kind = np.where(confidence >= CONFIDENCE_THRESHOLD, tile.classes, tile.classes + count + 1)
        if land_settings(self.plan).declared:
            kind = np.where(confidence == DECLARED, tile.classes + len(self._kinds) - count, kind)
        if self._earlier:
            before = self._earlier.tile(name)
            earlier_codes = np.array([*self._earlier.codes, UNMAPPED])
            same_codes = earlier_codes[:, None] == [*self.codes, UNMAPPED]
            same_codes[-1] = True
            same_codes[:, -1] = True
            kind[~same_codes[before.classes, tile.classes]] = self._kinds.index(CHANGE)
        drawable = self._on_grid(tile)
        trained = self._reserve.intersection(outline_of(tile.box))
        if trained.area > 0:
            in_training = geometry_mask([trained], tile.box.shape, tile.box.affine, invert=True)[tile.inside]
            kind[in_training] = self._kinds.index(RESERVE)
            drawable = np.where(in_training, self._pixels_containing(tile, self._held_out_points), drawable)
        return tile, tile.zones(self._level) * len(self._kinds) + kind, drawable

    @cached_property
    def _reserve(self) -> shapely.Geometry:
        """The parts of the training region that are sampled at their held-out points alone."""
        territory = self.plan.territory
        region = self._map.model.card.training_region(self.plan.grid.crs)
        if region.intersection(territory.outline).area <= _SMALL_REGION * territory.outline.area:
            return shapely.Polygon()
        zones = territory.levels[self._level].geometry.to_numpy()
        # Twice the least, since a point at the edge of its zone may fall in a pixel of the next.
        sampleable = counts_in(zones, self._held_out_points) >= 2 * self.fewest
        return region if sampleable.all() else region.difference(shapely.union_all(zones[~sampleable]))

    @cached_property
    def _held_out_points(self) -> np.ndarray:
        return _projected(self._map.model.card.reserve, self.plan.grid.crs)

    def _on_grid(self, tile: TileMap) -> np.ndarray:
        step = self.settings.grid
        if step is None:
            return np.ones(len(tile.classes), bool)
        west, south, east, north = (int(bound // step) for bound in outline_of(tile.box).bounds)
        nodes = np.meshgrid(np.arange(west, east + 1) * step, np.arange(south, north + 1) * step)
        return self._pixels_containing(tile, np.column_stack([axis.ravel() for axis in nodes]))

    @staticmethod
    def _pixels_containing(tile: TileMap, points: np.ndarray) -> np.ndarray:
        _, rows, cols = pixels_at(tile.box, points)
        containing = np.zeros(tile.box.shape, bool)
        containing[rows, cols] = True
        return containing[tile.inside]

    @cached_property
    def _tally(self) -> pd.DataFrame:
        """For each tile and each combination of zone and kind: pixels, drawable pixels, hectares and probabilities."""
        parts = []
        for number, name in enumerate(self.plan.tiles, 1):
            progress.doing(f"Stratifying: tile {number} of {len(self.plan.tiles)}")
            tile, group, drawable = self.pixels(name)
            local, groups = pd.factorize(group)
            sums = tile.tally(local, len(groups))
            part = pd.DataFrame(sums[:, 1:], columns=self.codes).add_prefix("sum_p_")
            sizes = {
                "n_units": sums[:, 0],
                "available": np.bincount(local, drawable, len(groups)),
                "size": sums[:, 0] * tile.pixel_hectares,
            }
            parts.append(part.assign(tile=name, group=groups, **sizes))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The candidate strata, as `design_points` takes them."""
        cells = self._tally.drop(columns="tile").groupby("group").sum()
        zone, kind = np.divmod(cells.index, len(self._kinds))
        cells["zone"] = self.plan.territory.levels[self._level]["code"].to_numpy()[zone]
        cells["kind"] = np.array(self._kinds, object)[kind]
        zone_areas = read_frame(self.plan.store, f"{self.map_key}/{CELLS}").groupby(self._level)["area_ha"].sum()
        cells["size"] *= cells["zone"].map(zone_areas) / cells.groupby("zone")["size"].transform("sum")
        reserve = cells["kind"] == RESERVE
        # In the training region the map's probabilities are overconfident, so they are not used there.
        cells.loc[reserve | (cells["kind"] == UNMAPPED), cells.columns.str.startswith("sum_p_")] = np.nan
        usable = cells["available"] >= self.fewest
        return cells.assign(
            fixed=cells["kind"].isin([RESERVE, CHANGE, UNMAPPED]) & usable,
            boost=np.where(cells["kind"] == CHANGE, 4.0, 1.0),
        )

    def design(self, size: int | None = None) -> PointDesign:
        """Return the strata and their allocation, for the settings' size or another."""
        return design_points(self.cells, size or self.settings.size or DEFAULT_SIZE, self.fewest)

    def draw(self, origin: str, size: int | None = None) -> Sample:
        """Draw a stratified simple random sample of pixels, and store it as a new version.

        Args:
            origin: What to record as the sample's origin.
            size: The number of points; by default, the settings' size.
        """
        design = self.design(size)
        tally = self._tally
        strata = design.strata
        ranks = draw_ranks(strata["available"].to_numpy(), strata["drawn"].to_numpy(), self.settings.seed)
        passed = np.zeros(len(strata), int)
        parts = []
        for name, rows in tally.groupby("tile", sort=False):
            here = np.bincount(design.membership[rows["group"]], rows["available"], len(strata)).astype(int)
            wanted = {
                h: np.flatnonzero((ranks[h] >= passed[h]) & (ranks[h] < passed[h] + here[h]))
                for h in np.flatnonzero(here)
            }
            if any(len(order) for order in wanted.values()):
                tile, group, drawable = self.pixels(str(name))
                stratum_of = design.membership.reindex(range(group.max() + 1), fill_value=-1).to_numpy()
                stratum = np.where(drawable, stratum_of[group], -1)
                pixel_indices = np.flatnonzero(tile.inside)
                for h, order in wanted.items():
                    chosen = np.flatnonzero(stratum == h)[ranks[h][order] - passed[h]]
                    row, col = np.divmod(pixel_indices[chosen], tile.box.width)
                    x, y = tile.box.affine @ (col + 0.5, row + 0.5)
                    parts.append(pd.DataFrame({"h": h, "order": order, "x": x, "y": y}))
            passed += here
        units = pd.concat(parts).sort_values(["h", "order"], ignore_index=True)
        units["stratum"] = strata["stratum"].to_numpy()[units["h"]]
        held_out = (strata["kind"] == RESERVE).to_numpy()[units["h"]]
        if step := self.settings.grid:
            units.loc[~held_out, ["x", "y"]] = (units[["x", "y"]] / step).round() * step
        grid = self.plan.grid
        trained, _ = in_training_region(self._map.model, units[["x", "y"]].to_numpy(), grid.crs, grid.resolution)
        units["unscored"] = held_out | trained
        take_all = pd.Series((strata["drawn"] == strata["n_units"]).to_numpy()[units["h"]])
        record: SampleOrigin = {
            "origin": origin,
            "crs": self.plan.grid.crs,
            "territory": self.plan.territory.identity,
            "period": str(self.plan.period),
            "map": with_digests(self.plan.store, self._map.metadata["tiles"]),
            "design": self.settings.model_dump(mode="json") | ({"size": size} if size else {}),
        }
        units = named_units(units.drop(columns=["h", "order"]), self.settings.seed, self.settings.rotation, take_all)
        return Samples(self.plan.store, self.plan.product).add(units, strata[["stratum", "n_units", "area_ha"]], record)


def _projected(degrees: list[tuple[float, float]], crs: str) -> np.ndarray:
    return shapely.get_coordinates(to_crs(shapely.points(np.reshape(degrees, (-1, 2))), LONLAT, crs))


def in_training_region(
    model: ImageModel, points: np.ndarray, crs: str, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tell which points lie in a model's training region, and which of those leaked into its training set.

    Args:
        model: The model.
        points: Their x and y, (points, 2).
        crs: The CRS of these coordinates.
        resolution: The pixel size in metres. A point this close to a held-out one counts as held out.

    Returns:
        Two boolean arrays of shape (points,): inside the region; and inside it without having been held out.
    """
    card = model.card
    # A few millimetres' margin, for the rounding of the footprint.
    inside = shapely.contains_xy(card.training_region(crs).buffer(-0.005), points)
    held_out = _projected([*card.reserve, *card.avoided], crs)
    distance = KDTree(held_out).query(points, p=np.inf)[0] if len(held_out) else np.full(len(points), np.inf)
    return inside, inside & (distance > resolution)
