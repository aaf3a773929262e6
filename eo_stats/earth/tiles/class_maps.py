"""Each tile's class map, for the products that segment."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.earth.geo.grid import Tile, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.vectors import require_polygons
from eo_stats.earth.models.image import Image
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import inputs_of, neighbourhood, open_imagery, with_neighbours
from eo_stats.earth.tiles.records import Imagery, TileKeys

if TYPE_CHECKING:
    from eo_stats.earth.models.segmentation.inference_maps import Piece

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
    def _imagery(self) -> Imagery:
        return self.plan.store.record(self.imagery_key, Imagery)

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
        if self.model.card.months and self.model.card.dates == 1 and "months" in self._imagery:
            return self._averaged(tile)
        context = with_neighbours(inputs_of(self._imagery, self.model.card), tile)
        if tile.name not in context:  # no month of the series shows it
            return self._stored(tile, {"pixels": [asdict(self.plan.grid), asdict(tile)]}, lambda _: iter(()))
        return self._stored(tile, {"images": context}, partial(self._predicted, context))

    def _predicted(self, context: TileKeys, box: GeoBox) -> Iterator[Piece]:
        from eo_stats.earth.models.segmentation.inference_maps import pieces

        model = self.model
        model.runner.network.set_post_processing(self.smoothing)
        with open_imagery(self.plan, context) as image:
            read = image.suited_to(model.card, model.metadata["label"]).read
            yield from pieces(model.runner, read, box, whole_image=False)

    def _stored(
        self, tile: Tile, inputs: Metadata, draw: Callable[[GeoBox], Iterator[Piece]], metadata: Metadata | None = None
    ) -> str:
        """Store what `draw` gives for a tile, after the vote of its parcels."""
        card = self.model.card
        box = self.plan.grid.box(tile)

        def build(folder: Path) -> Metadata | None:
            from eo_stats.earth.models.segmentation.inference_maps import write_map
            from eo_stats.earth.models.segmentation.parcel_vote import by_parcel

            wider, fields = self._widened(box) if self.parcels else (box, None)
            parts = draw(wider) if fields is None else by_parcel(draw(wider), fields.to_numpy(), card)
            files = (folder / name for name in (CLASSES, CONFIDENCE, PROBABILITIES))
            write_map(parts, box, card, self.nomenclature, *files)
            return metadata

        inputs = {**inputs, "model": self.model.key, **self._options}
        return self.plan.store.step(f"maps/{tile.name}", inputs, build, revision=1).key

    def _monthly(self, tile: Tile, images: TileKeys) -> str:
        """Return the file of a tile's class probabilities in one month. The next eleven months find it again."""
        context = with_neighbours(images, tile)
        box = self.plan.grid.box(tile)

        def build(folder: Path) -> None:
            from eo_stats.earth.models.segmentation.inference_maps import write_probabilities

            write_probabilities(self._predicted(context, box), box, self.model.card, folder / PROBABILITIES)

        inputs = {"images": context, "model": self.model.key, "smoothing": self.smoothing}
        return self.plan.store.step(f"maps/{tile.name}/months", inputs, build, revision=1).file(PROBABILITIES)

    def _averaged(self, tile: Tile) -> str:
        """Return the key of a tile's map of the trailing year."""
        plan = self.plan
        card = self.model.card
        # A parcel may reach into the next tiles.
        names = neighbourhood(tile) if self.parcels else [tile.name]
        months = {
            month: {name: self._monthly(plan.tiles[name], images) for name in names if name in images}
            for month, images in sorted(self._imagery["months"].items(), reverse=True)
        }
        months = {month: files for month, files in months.items() if files}

        def draw(box: GeoBox) -> Iterator[Piece]:
            from eo_stats.earth.models.segmentation.trailing_year import averaged_pieces, month_weight

            bands = {code: number for number, code in enumerate(card.codes, 1)}
            with Reader(plan.store.access) as reader:
                readers = []
                for month, files in months.items():
                    boxes = {plan.store.href(key): plan.grid.box(plan.tiles[name]) for name, key in files.items()}
                    readers.append(Image(f"the map of {month}", reader, boxes, bands, eight_bit=False).read)
                weights = [month_weight(card, Month.parse(month).month) for month in months]
                yield from averaged_pieces(readers, weights, box, card)

        own = months.get(str(plan.period), {}).get(tile.name)
        inputs = {"months": months, "own_month": own, "pixels": [asdict(plan.grid), asdict(tile)]}
        return self._stored(tile, inputs, draw, {"own_month": own})
