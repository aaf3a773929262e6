"""The preprocessing steps: each tile's image in the store, and the check that there is enough of it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import numpy as np
import shapely
from rasterio.features import geometry_mask

from eo_stats.core import progress
from eo_stats.core.errors import CoverageError
from eo_stats.core.languages import both
from eo_stats.core.records import Metadata, fingerprint
from eo_stats.core.store import Output, RecordLike
from eo_stats.earth.geo.cogs import Band, RasterProfile, cog, write_cog
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Tile, clipped, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image_series import MONTHS
from eo_stats.earth.preprocessing.compositor import Compositor
from eo_stats.earth.preprocessing.indices import CLEAR, BandSpecification
from eo_stats.earth.preprocessing.mosaic import mosaic
from eo_stats.earth.preprocessing.observations import Readers
from eo_stats.earth.sources.file_versions import require_unchanged
from eo_stats.earth.sources.opening import open_source
from eo_stats.earth.sources.scenes import Scene, omission
from eo_stats.earth.sources.sentinel2 import UndecidedOffsetError, measure_offset, with_offset
from eo_stats.earth.tiles.plan import Plan, left_out_note
from eo_stats.earth.tiles.records import Imagery, PixelCounts, TileImage
from eo_stats.earth.tiles.stac_catalogue import catalogue
from eo_stats.publication.dates import period_in_message
from eo_stats.publication.numbers import formatted, percentage
from eo_stats.publication.records import SceneRecord

IMAGE = "image.tif"
_IMAGE_REVISION = 4
_OFFSET_REVISION = 1


_Scenes = dict[str, list[SceneRecord]]


class _Tiles:
    """Makes the images of a plan's tiles."""

    def __init__(self, plan: Plan, readers: Readers) -> None:
        self._plan = plan
        self._readers = readers
        self._bands = stored_bands(plan)
        self._offsets: dict[str, float | None] = {}
        #: The scenes whose offset could not be decided, by their id.
        self.left_out: dict[str, dict[str, str]] = {}

    def image(self, tile: Tile) -> TileImage:
        """Make a tile's image, with its gaps filled from earlier months."""
        image = self._month(tile, 0)
        counts = self._counts(tile, image)
        fresh = counts["seen"]
        for back in range(1, len(self._plan.record["months"])):
            if counts["seen"] < counts["wanted"] and self._plan.scenes(tile, back):
                image = self._filled(tile, image, self._month(tile, back))
                counts = self._counts(tile, image)
        metadata = cast(
            TileImage, {"key": image.file(IMAGE), "scenes": image.metadata["scenes"], **counts, "fresh": fresh}
        )
        if self._plan.settings.takes_series:
            months = [self._month(tile, (self._plan.period.month - month) % MONTHS) for month in range(1, MONTHS + 1)]
            metadata["series"] = [month.file(IMAGE) for month in months]
            metadata["scenes"] = [scene for month in months for scene in month.metadata["scenes"]]
        if self._plan.averages_months:
            every = range(len(self._plan.record["months"]))
            made = {self._plan.month(back): self._month(tile, back) for back in every if self._plan.scenes(tile, back)}
            shown = {month: own for month, own in made.items() if self._counts(tile, own)["seen"]}
            metadata["months"] = {str(month): own.file(IMAGE) for month, own in shown.items()}
            metadata["scenes"] = [scene for own in made.values() for scene in own.metadata["scenes"]]
        return metadata

    def _month(self, tile: Tile, back: int) -> Output[_Scenes]:
        plan = self._plan
        box = self._plan.grid.box(tile)
        scenes = [scene for scene in map(self._with_offset, plan.scenes(tile, back)) if scene is not None]

        def build(folder: Path) -> _Scenes:
            with cog(folder / IMAGE, box, self._profile()) as canvas:
                if scenes and plan.aerial:
                    for block, values in mosaic(scenes, self._readers, box):
                        canvas.write(values, block)
                elif scenes:
                    for block, values in Compositor(scenes, self._readers, plan.settings.cloud_margin).blocks([box]):
                        canvas.write(self._bands.apply(values), block)
            for name, reader in self._readers.items():
                require_unchanged([scene for scene in scenes if scene.source == name], reader.access)
            return {"scenes": [_lineage(scene) for scene in scenes]}

        inputs = _image_inputs(plan, tile, scenes)
        return plan.store.step(f"{image_folder(plan, back)}/{tile.name}", inputs, build, revision=_IMAGE_REVISION)

    def _with_offset(self, scene: Scene) -> Scene | None:
        """Return a scene with its offset, or None if nothing tells it."""
        if not scene.offset_in_doubt:
            return scene
        reader = self._readers[scene.source]

        def build(_: Path) -> dict[str, float | None]:
            try:
                offset = measure_offset(scene, reader)
            except UndecidedOffsetError:
                offset = None
            require_unchanged([scene], reader.access)
            return {"offset": offset}

        known = fingerprint(scene.identity())
        if known not in self._offsets:
            decided = self._plan.store.step("offsets", {"scene": scene.identity()}, build, revision=_OFFSET_REVISION)
            self._offsets[known] = decided.metadata["offset"]
        offset = self._offsets[known]
        if offset is None:
            reason = "has too little dark ground in sight to tell its reflectance offset"
            self.left_out[scene.id] = omission(scene.id, scene.source, scene.acquired, reason)
            return None
        return with_offset(scene, offset)

    def _profile(self) -> RasterProfile:
        if self._plan.aerial:
            return RasterProfile([Band(band) for band in self._bands.bands], "uint8")
        return RasterProfile(self._bands.encodings, "uint16")

    def _filled(self, tile: Tile, recent: Output[_Scenes], earlier: Output[_Scenes]) -> Output[_Scenes]:
        """Fill gaps from an earlier month. The count of clear observations stays that of the period."""

        def build(folder: Path) -> _Scenes:
            values = self._read(recent)
            older = self._read(earlier)
            np.copyto(values[:-1], older[:-1], where=values[0] == 0)
            write_cog(folder / IMAGE, values, self._plan.grid.box(tile), self._profile())
            return {"scenes": recent.metadata["scenes"] + earlier.metadata["scenes"]}

        return self._plan.store.step(
            f"imagery/{self._plan.period}/{tile.name}", {"fill": [recent.key, earlier.key]}, build, revision=1
        )

    def _read(self, image: Output, bands: list[int] | None = None) -> np.ndarray:
        with Reader(self._plan.store.access) as reader:
            return reader.use(self._plan.store.href(image.file(IMAGE)), lambda dataset: dataset.read(bands))

    def _counts(self, tile: Tile, image: Output) -> PixelCounts:
        """The tile's quality record."""
        box = self._plan.grid.box(tile)
        area = clipped(self._plan.outline, outline_of(box).buffer(abs(box.affine.a)).envelope)

        def build(_: Path) -> PixelCounts:
            wanted = geometry_mask([area], box.shape, box.affine, invert=True)
            first, *last = self._read(image, [1] if self._plan.aerial else [1, len(self._bands.bands)])[:, wanted]
            counts: PixelCounts = {"wanted": len(first), "seen": int(np.count_nonzero(first))}
            if last and len(first):
                counts["mean_clear_observations"] = round(float(last[0].mean()), 2)
            return counts

        inputs = {"image": image.key, "ground": fingerprint(area.wkb_hex)}
        return self._plan.store.step(f"{image.key}/quality", inputs, build, revision=1).metadata


def stored_bands(plan: Plan) -> BandSpecification:
    """Return the bands of a plan's images."""
    return BandSpecification([band for band in plan.settings.bands if band != CLEAR] + [CLEAR] * (not plan.aerial))


def image_folder(plan: Plan, months_back: int) -> str:
    """Return where the store keeps the images of the period, or of a month before it."""
    return f"imagery/{'flights' if plan.aerial else plan.month(months_back)}"


def _image_inputs(plan: Plan, tile: Tile, scenes: list[Scene]) -> Metadata:
    box = plan.grid.box(tile)
    area = outline_in(outline_of(box), plan.grid.crs, LONLAT)
    return {
        "pixels": [plan.grid.crs, *box.affine[:6], *box.shape],
        "bands": stored_bands(plan).bands,
        "cloud_margin": None if plan.aerial else plan.settings.cloud_margin,
        "scenes": [scene.identity() for scene in scenes],
        # A scene is read only where its footprint lies.
        "footprints": [_shown(scene, area) for scene in scenes],
    }


def is_stored(plan: Plan, tile: Tile, months_back: int) -> bool:
    """Tell whether the store has a tile's image of the period, or of a month before it. No pixel is read."""
    scenes = []
    for scene in plan.scenes(tile, months_back):
        if not scene.offset_in_doubt:
            scenes.append(scene)
            continue
        decided = plan.store.lookup("offsets", {"scene": scene.identity()}, revision=_OFFSET_REVISION)
        if decided is None:
            return False
        if decided.metadata["offset"] is not None:
            scenes.append(with_offset(scene, decided.metadata["offset"]))
    folder = f"{image_folder(plan, months_back)}/{tile.name}"
    return plan.store.lookup(folder, _image_inputs(plan, tile, scenes), revision=_IMAGE_REVISION) is not None


def _shown(scene: Scene, tile: shapely.Geometry) -> float:
    """Return the share of a tile's outline, given in degrees, that lies in a scene's footprint."""
    return round(scene.footprint.intersection(tile).area / tile.area, 4)


def _lineage(scene: Scene) -> SceneRecord:
    href = next(iter(scene.assets.values())).href
    return {
        "id": scene.id,
        "source": scene.source,
        "sensor": scene.sensor,
        "acquired": scene.acquired,
        "href": href,
        "note": scene.note,
    }


def composite_batch(plan: Plan, batch: int) -> str:
    """Make the images of a batch of tiles, and return the key of their list."""
    with ExitStack() as stack:
        readers = {
            name: stack.enter_context(open_source(plan.workspace, name, plan.period.year).reader())
            for name in plan.settings.sources
        }
        maker = _Tiles(plan, readers)
        made = {tile.name: maker.image(tile) for tile in plan.batch(batch, "Compositing")}
    return plan.keep({"tiles": made, "left_out": list(maker.left_out.values())})


def gather[Record: RecordLike](plan: Plan, batch_keys: Sequence[str], kind: type[Record]) -> dict[str, Record]:
    """Return what the batches said of each tile, and fail if one is missing: a lost tile would change a statistic."""
    tiles = {name: metadata for key in batch_keys for name, metadata in plan.store.read(key)["tiles"].items()}
    if lost := plan.tiles.keys() - tiles.keys():
        raise CoverageError(
            both(
                "{count} tiles were not processed, among them {tile}. Run the period again.",
                "Dalles non traitées : {count}, dont {tile}. Relancez la période.",
                count=len(lost),
                tile=min(lost),
            )
        )
    return {name: tiles[name] for name in plan.tiles}


def by_month(tiles: Mapping[str, TileImage]) -> dict[str, dict[str, str]]:
    """Return, for each month, the image of each tile that it shows."""
    months: dict[str, dict[str, str]] = {}
    for name, tile in tiles.items():
        for month, key in tile.get("months", {}).items():
            months.setdefault(month, {})[name] = key
    return months


def _left_out(plan: Plan, batch_keys: Sequence[str]) -> list[dict[str, str]]:
    """Return the scenes that the plan or a batch could not use, the latest first."""
    records: list[Mapping[str, Any]] = [*plan.record["months"], *map(plan.store.read, batch_keys)]
    scenes = {scene["id"]: scene for record in records for scene in record.get("left_out", [])}
    return sorted(scenes.values(), key=lambda scene: (scene["acquired"], scene["id"]), reverse=True)


def check_imagery(plan: Plan, batch_keys: Sequence[str]) -> str:
    """Catalogue the tiles' images, stop if they show too little, and return the key of their list.

    Returns:
        The key of an `Imagery` record.

    Raises:
        CoverageError: If the share of valid pixels is below `min_coverage` or `min_month_coverage`.
    """
    tiles = gather(plan, batch_keys, TileImage)
    settings = plan.settings
    wanted = sum(tile["wanted"] for tile in tiles.values())
    seen = sum(tile["seen"] for tile in tiles.values())
    fresh = sum(tile["fresh"] for tile in tiles.values())
    if not wanted:
        raise CoverageError(
            both(
                "The territory is smaller than a pixel of {size} m. Check its file and its CRS.",
                "Le territoire est plus petit qu'un pixel de {size} m. Vérifiez son fichier et sa projection.",
                size=(str(settings.resolution), formatted(settings.resolution, "g", "fr")),
            )
        )
    catalogue(plan, tiles)
    left_out = _left_out(plan, batch_keys)
    for share, least, what in (
        (seen, "min_coverage", both("The imagery", "L'imagerie")),
        (fresh, "min_month_coverage", both("The month's own imagery", "L'imagerie du mois même")),
    ):
        if share / wanted < getattr(settings, least) or not seen:
            raise CoverageError(
                both(
                    "{what} shows {share} of the territory in {month}; the rest is cloudy or not covered. Nothing was "
                    "published. Add a source, or lower {setting} from {least}.{left_out}",
                    "{what} montre {share} du territoire en {month} ; le reste est nuageux ou non couvert. Rien n'a "
                    "été publié. Ajoutez une source, ou abaissez {setting}, qui vaut {least}.{left_out}",
                    what=what,
                    share=percentage(share / wanted),
                    month=period_in_message(plan.period),
                    setting=f"{plan.product}.{least}",
                    least=getattr(settings, least),
                    left_out=left_out_note(left_out),
                )
            )
    scenes = {scene["id"]: scene for tile in tiles.values() for scene in tile["scenes"]}
    record: Imagery = {
        "tiles": {name: tile["key"] for name, tile in tiles.items()},
        "scenes": sorted(scenes.values(), key=lambda scene: (scene["acquired"], scene["id"])),
        "coverage": seen / wanted,
        "month_coverage": fresh / wanted,
    }
    if settings.takes_series:
        record["series"] = {name: tile["series"] for name, tile in tiles.items()}
    if plan.averages_months:
        record["months"] = by_month(tiles)
    if left_out:
        record["left_out"] = left_out
    progress.done(
        f"Imagery of {plan.period}: {seen / wanted:.1%} of the territory is seen. Scenes: {len(scenes)}."
        + left_out_note(left_out)[0]
    )
    # Not under the period, so that a month with the same imagery finds all that followed from it.
    return plan.store.keep("imagery/lists", record)
