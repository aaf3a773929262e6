"""Designing and drawing a sample of points, stratified by a land-cover map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from rasterio.features import geometry_mask
from scipy.spatial import KDTree

from eo_stats.core import progress
from eo_stats.core.errors import DesignError, listing
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.earth.geo.crs import LONLAT, to_crs
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.land_use.class_codes import model_codes
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.land_use.predict import CELLS, TileMap
from eo_stats.earth.land_use.same_map import with_digests
from eo_stats.earth.land_use.settings import PointSampleSettings
from eo_stats.earth.tiles.class_maps import CONFIDENCE
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.estimation.allocation import PointDesign, design_points, draw_ranks
from eo_stats.estimation.table import TERRITORY, UNMAPPED
from eo_stats.pipeline.samples.versions import WAVES, Sample, Samples, named_units
from eo_stats.publication.vintages import Vintages

DEFAULT_SIZE = 2000
CHANGE = "change"
RESERVE = "reserve"
#: A pixel is doubtful if the map gives its class less than this percent.
SURE = 80
# Training ground without unseen points may join other strata if it is no more than this share of its zone.
_NEGLIGIBLE = 0.002


@dataclass(frozen=True)
class PointFrame:
    """The pixels of a territory, each in a stratum."""

    plan: Plan
    map_key: str
    settings: PointSampleSettings

    @cached_property
    def _facts(self) -> dict:
        return self.plan.store.output(self.map_key).metadata

    @cached_property
    def _model(self) -> ImageModel:
        return ImageModel(self.plan.store, self._facts["model"])

    @cached_property
    def codes(self) -> list[str]:
        """The classes that the map knows."""
        return model_codes(self._model, nomenclature_of(self.plan))

    @cached_property
    def _kinds(self) -> list[str]:
        return [*self.codes, UNMAPPED, *(f"{code} doubtful" for code in self.codes), CHANGE, RESERVE]

    @property
    def _level(self) -> str:
        return self.settings.stratify_by or TERRITORY

    @property
    def fewest(self) -> int:
        """The least that a stratum needs, for a variance in each year."""
        return 2 * (WAVES if self.settings.rotation else 1)

    @cached_property
    def _earlier(self) -> dict | None:
        if self.settings.change_since is None:
            return None
        vintage = Vintages(self.plan.store, self.plan.product).current(Month.parse(self.settings.change_since))
        if vintage is None:
            raise DesignError(f"change_since is {self.settings.change_since}, which has no map. Run that month first.")
        earlier = Plan.load(self.plan.workspace, vintage.lineage["plan"])
        if (earlier.grid, earlier.tiles) != (self.plan.grid, self.plan.tiles):
            raise DesignError(f"The map of {self.settings.change_since} is on another grid. Run that month again.")
        return self.plan.store.output(vintage.lineage["map"]).metadata

    def pixels(self, name: str) -> tuple[TileMap, np.ndarray, np.ndarray]:
        """Return a tile's map, the number of each pixel's zone and kind, and whether it may be drawn."""
        tile = TileMap(self.plan, self.plan.tiles[name], self._facts["tiles"][name], self._model)
        count = len(self.codes)
        sure = tile.read(CONFIDENCE)[0] >= SURE
        kind = np.where(sure, tile.classes, tile.classes + count + 1)
        if self._earlier:
            model = ImageModel(self.plan.store, self._earlier["model"])
            before = TileMap(self.plan, tile.tile, self._earlier["tiles"][name], model)
            earlier_codes = np.array([*model_codes(model, nomenclature_of(self.plan)), UNMAPPED])
            same_codes = earlier_codes[:, None] == [*self.codes, UNMAPPED]
            same_codes[-1] = True
            same_codes[:, -1] = True
            kind[~same_codes[before.classes, tile.classes]] = self._kinds.index(CHANGE)
        drawable = self._on_lattice(tile)
        trained = self._ground.intersection(outline_of(tile.box))
        if trained.area > 0:
            learnt = geometry_mask([trained], tile.box.shape, tile.box.affine, invert=True)[tile.inside]
            kind[learnt] = self._kinds.index(RESERVE)
            drawable = np.where(learnt, self._holding(tile, self._reserve), drawable)
        return tile, tile.zones(self._level) * len(self._kinds) + kind, drawable

    @cached_property
    def _ground(self) -> shapely.Geometry:
        return self._model.card.ground(self.plan.grid.crs)

    @cached_property
    def _reserve(self) -> np.ndarray:
        return _placed(self._model.card.reserve, self.plan.grid.crs)

    def _on_lattice(self, tile: TileMap) -> np.ndarray:
        step = self.settings.grid
        if step is None:
            return np.ones(len(tile.classes), bool)
        west, south, east, north = (int(bound // step) for bound in outline_of(tile.box).bounds)
        nodes = np.meshgrid(np.arange(west, east + 1) * step, np.arange(south, north + 1) * step)
        return self._holding(tile, np.column_stack([axis.ravel() for axis in nodes]))

    @staticmethod
    def _holding(tile: TileMap, places: np.ndarray) -> np.ndarray:
        cols, rows = (np.floor(axis + 1e-6).astype(int) for axis in ~tile.box.affine @ (places[:, 0], places[:, 1]))
        near = (cols >= 0) & (cols < tile.box.width) & (rows >= 0) & (rows < tile.box.height)
        held = np.zeros(tile.box.shape, bool)
        held[rows[near], cols[near]] = True
        return held[tile.inside]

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
        """The candidates for strata, as `design_points` takes them."""
        cells = self._tally.drop(columns="tile").groupby("group").sum()
        zone, kind = np.divmod(cells.index, len(self._kinds))
        cells["zone"] = self.plan.territory.levels[self._level]["code"].to_numpy()[zone]
        cells["kind"] = np.array(self._kinds, object)[kind]
        true = read_frame(self.plan.store, f"{self.map_key}/{CELLS}").groupby(self._level)["area_ha"].sum()
        cells["size"] *= cells["zone"].map(true) / cells.groupby("zone")["size"].transform("sum")
        reserve = cells["kind"] == RESERVE
        bare = reserve & (cells["available"] < self.fewest)
        closed = bare & (cells["size"] > _NEGLIGIBLE * cells["zone"].map(true))
        if closed.any():
            raise DesignError(
                f"{self._model.metadata['label']} trained on {cells['size'][closed].sum():,.1f} ha of "
                f"{listing(cells['zone'][closed])}, with too few points there left unseen to sample it. "
                "Stratify by larger zones, or train on other ground."
            )
        # On training ground the map is too good to be true, so it is not used there.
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
        """Draw a simple random sample in each stratum, and store it as a new version."""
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
                places = np.flatnonzero(tile.inside)
                for h, order in wanted.items():
                    chosen = np.flatnonzero(stratum == h)[ranks[h][order] - passed[h]]
                    row, col = np.divmod(places[chosen], tile.box.width)
                    x, y = tile.box.affine @ (col + 0.5, row + 0.5)
                    parts.append(pd.DataFrame({"h": h, "order": order, "x": x, "y": y}))
            passed += here
        units = pd.concat(parts).sort_values(["h", "order"], ignore_index=True)
        units["stratum"] = strata["stratum"].to_numpy()[units["h"]]
        units["unscored"] = (strata["kind"] == RESERVE).to_numpy()[units["h"]]
        if step := self.settings.grid:
            units.loc[~units["unscored"], ["x", "y"]] = (units[["x", "y"]] / step).round() * step
        take_all = pd.Series((strata["drawn"] == strata["n_units"]).to_numpy()[units["h"]])
        record = {
            "origin": origin,
            "crs": self.plan.grid.crs,
            "territory": self.plan.territory.identity,
            "period": str(self.plan.period),
            "map": with_digests(self.plan.store, self._facts["tiles"]),
            "design": self.settings.model_dump(mode="json") | ({"size": size} if size else {}),
        }
        units = named_units(units.drop(columns=["h", "order"]), self.settings.seed, self.settings.rotation, take_all)
        return Samples(self.plan.store, self.plan.product).add(units, strata[["stratum", "n_units", "area_ha"]], record)


def _placed(degrees: list[tuple[float, float]], crs: str) -> np.ndarray:
    return shapely.get_coordinates(to_crs(shapely.points(np.reshape(degrees, (-1, 2))), LONLAT, crs))


def in_training_region(
    model: ImageModel, places: np.ndarray, crs: str, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return which places lie on a model's training ground, and which of those had their label learnt."""
    card = model.card
    # A few millimetres' margin, for the rounding of the footprint.
    inside = shapely.contains_xy(card.ground(crs).buffer(-0.005), places)
    unseen = _placed([*card.reserve, *card.avoided], crs)
    distance = KDTree(unseen).query(places, p=np.inf)[0] if len(unseen) else np.full(len(places), np.inf)
    return inside, inside & (distance > resolution)
