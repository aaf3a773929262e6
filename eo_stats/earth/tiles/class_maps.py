"""Each tile's class map, for the products that segment."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.records import Metadata
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.geo.vectors import require_polygons
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import inputs_of, open_imagery, with_neighbours
from eo_stats.earth.tiles.records import Imagery, TileKeys

CLASSES = "classes.tif"
CONFIDENCE = "confidence.tif"
PROBABILITIES = "probabilities.tif"


@dataclass(frozen=True)
class Mapper:
    """Runs a model over tiles.

    Attributes:
        plan: The run.
        imagery_key: Its imagery.
        model: The model.
        nomenclature: Gives the colours.
        smoothing: Pixels on each side over which probabilities are averaged.
        parcels: Polygons that each take their commonest class.
    """

    plan: Plan
    imagery_key: str
    model: ImageModel
    nomenclature: Nomenclature | None = None
    smoothing: int = 0
    parcels: Layer | None = None

    @cached_property
    def _images(self) -> TileKeys:
        return inputs_of(self.plan.store.record(self.imagery_key, Imagery), self.model.card)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.plan.workspace, self.plan.period.year)

    @cached_property
    def _options(self) -> Metadata:
        chosen = {
            "smoothing": self.smoothing,
            "parcels": self.parcels and self._layers.identity(self.parcels, self.plan.near),
            "colours": self.nomenclature and [[own.value, own.colour] for own in self.nomenclature.classes],
        }
        return {name: value for name, value in chosen.items() if value}

    @cached_property
    def _fields(self) -> gpd.GeoSeries:
        assert self.parcels is not None
        features = self._layers.read(self.parcels, self.plan.near, self.plan.grid.crs)
        require_polygons(features, self._layers.name(self.parcels))
        return features.geometry

    def _widened(self, box: GeoBox) -> tuple[GeoBox, gpd.GeoSeries]:
        """Return a tile's parcels, and the pixels that hold them whole, as far as the next tiles reach."""
        grid = self.plan.grid
        square = outline_of(box)
        fields = self._fields.iloc[sorted(self._fields.sindex.query(square, "intersects"))]
        reach = square.buffer(grid.tile_size * grid.resolution, join_style="mitre")
        whole = shapely.box(*shapely.total_bounds([square, *fields])).intersection(reach)
        return grid.box(grid.cover(whole.bounds)), fields

    def map(self, tile: Tile) -> str:
        """Return the key of a tile's map."""
        context = with_neighbours(self._images, tile)
        model = self.model
        box = self.plan.grid.box(tile)

        def build(folder: Path) -> None:
            from eo_stats.earth.models.segmentation.inference_maps import pieces, write_map
            from eo_stats.earth.models.segmentation.parcel_vote import by_parcel

            model.runner.network.set_post_processing(self.smoothing)
            wider, fields = self._widened(box) if self.parcels else (box, None)
            with open_imagery(self.plan, context) as image:
                parts = pieces(
                    model.runner, image.suited_to(model.card, model.metadata["label"]).read, wider, whole_image=False
                )
                drawn = parts if fields is None else by_parcel(parts, fields.to_numpy(), model.card)
                files = (folder / name for name in (CLASSES, CONFIDENCE, PROBABILITIES))
                write_map(drawn, box, model.card, self.nomenclature, *files)

        inputs = {"images": context, "model": model.key, **self._options}
        return self.plan.store.step(f"maps/{tile.name}", inputs, build, revision=1).key
