"""Prediction on plain files: the model to run, and `eo-stats segment`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.crs import outline_in
from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.core.grid import crs_of, is_placed, offset_in, outline_of, part
from eo_stats.core.names import code_key
from eo_stats.core.nomenclatures import built_in, load_nomenclature
from eo_stats.core.rasters import Reader
from eo_stats.core.vectors import in_crs, read_vector, require_polygons
from eo_stats.models.card import Task
from eo_stats.models.delivered_images import open_images
from eo_stats.models.images import Image
from eo_stats.models.majority import by_parcel
from eo_stats.models.mosaics import layout_of, read_mosaic
from eo_stats.models.registry import Registry
from eo_stats.models.runner import Runner, for_inference
from eo_stats.models.segmentation import NO_PERCENT, Piece, class_layout, pieces, write_map
from eo_stats.models.series import dated
from eo_stats.sources.deliveries.delivery import Stated

_COMMANDS = {"land_cover": "segment", "trees": "detect"}


def open_runner(registry: Registry, reference: str, task: Task) -> tuple[Runner, str]:
    """Return a model ready to predict, and its label."""
    version = registry.resolve(reference)
    network = registry.load(version)
    if network.card.task != task:
        raise ModelError(f"{version.label} is a model for `eo-stats {_COMMANDS[network.card.task]}`. Name another.")
    return Runner(for_inference(network)), version.label


def note_missing_crs(images: Sequence[Image], results: str) -> None:
    """Say in which coordinates the results are, if some images have no CRS."""
    for placed, meaning in ((True, "the coordinates of its world file"), (False, "pixels")):
        if names := [image.title for image in images if image.box.crs is None and is_placed(image.box) == placed]:
            progress.done(f"{listing(names, 3)}: there is no CRS, so the {results} are in {meaning}. --crs gives one.")


def require_crs(images: Sequence[Image], reason: str) -> None:
    """Refuse images that have no CRS."""
    if unplaced := next((image for image in images if image.box.crs is None), None):
        raise InputError(f"{unplaced.name} has no CRS, and {reason}. Georeference it, or give --crs.")


def note_unused(parcels: gpd.GeoDataFrame, owner: Path, images: Sequence[Image]) -> None:
    """Say so if no parcel lies on an image, since the result would not show it."""
    grounds = [outline_in(outline_of(image.box), crs_of(image.box), parcels.crs.to_wkt()) for image in images]
    if not parcels.sindex.query(grounds, "intersects").size:
        progress.done(f"No parcel of {owner} lies on these images, so none is used. Check the file and its CRS.")


def require_distinct(images: Sequence[Image], names: list[str]) -> None:
    """Refuse images whose results would have the same name."""
    counts = Counter(names)
    twice = [image.name for image, name in zip(images, names, strict=True) if counts[name] > 1]
    if twice:
        raise InputError(f"{listing(twice, 4)} have the same name, so their results would mix. Rename or omit one.")


def segment_files(
    registry: Registry,
    reference: str,
    paths: Sequence[Path],
    out: Path,
    smoothing: int = 0,
    parcels: Path | None = None,
    stated: Stated | None = None,
) -> list[Path]:
    """Write each image's class map on its own pixels, and its confidence under `confidence/`. Return the maps."""
    fields = read_vector(parcels) if parcels else None
    if fields is not None:
        require_polygons(fields, str(parcels))
    with Reader() as reader:
        delivered = open_images(paths, reader, stated or Stated())
        require_distinct(delivered, [image.delivery.name for image in delivered])
        targets = [out / f"{image.delivery.name}.tif" for image in delivered]
        written = {file.resolve() for target in targets for file in (target, out / "confidence" / target.name)}
        if clash := {Path(file).resolve() for image in delivered for file in image.delivery.files} & written:
            raise InputError(f"The map would replace the image {clash.pop()}. Choose another --out folder.")
        opened = [dated(image) for image in delivered]
        if parcels and fields is not None:
            require_crs(opened, "the parcels cannot be placed on it")
            note_unused(fields, parcels, opened)
        note_missing_crs(opened, "maps")
        runner, label = open_runner(registry, reference, "land_cover")
        runner.network.finish(smoothing, probabilities=False)
        categories = runner.network.card.categories
        if any(code_key(category.code) != str(category.value) for category in categories):
            progress.done(f"In the maps, {', '.join(f'{own.value} is {own.code}' for own in categories)}.")
        images = [image.suited_to(runner.network.card, label) for image in opened]
        layout = layout_of(images)
        if layout.overlaps:
            pair = " and ".join(images[number].title for number in layout.overlaps[0])
            progress.done(f"Some images overlap, such as {pair}. Each map covers its whole image: do not add them up.")
        for image, target, around in zip(images, targets, layout.around, strict=True):
            outlines = None if fields is None else in_crs(fields, crs_of(image.box)).geometry
            segment_image(runner, image, target, outlines, [images[other] for other in around])
    return targets


def segment_image(
    runner: Runner, image: Image, target: Path, parcels: Sequence | None = None, around: Sequence[Image] = ()
) -> None:
    """Write the map of an image that suits the model. The images `around` it give context beyond its edge."""
    card = runner.network.card
    legend = load_nomenclature(card.nomenclature) if not card.legend and card.nomenclature in built_in() else None
    box = image.at(card.resolution)
    read = partial(_read_with_context, image, box, around) if around else image.read
    found = pieces(runner, read, box, alone=not around, doing=f"Segmenting {image.title}")
    parts = (_on_own_pixels(piece, image, runner) for piece in found)
    drawn = parts if parcels is None else by_parcel(parts, np.array(parcels), card)
    write_map(drawn, image.box, card, legend, target, target.parent / "confidence" / target.name)


def _read_with_context(image: Image, extent: GeoBox, around: Sequence[Image], box: GeoBox) -> np.ndarray:
    """Read an image, and its neighbours beyond its extent. Its own gaps stay gaps."""
    values = image.read(box)
    col, row = offset_in(extent, box)
    outside = np.ones(box.shape, bool)
    outside[max(row, 0) : max(row + extent.height, 0), max(col, 0) : max(col + extent.width, 0)] = False
    if outside.any():
        np.copyto(values, read_mosaic(around, box), where=outside)
    return values


def _on_own_pixels(piece: Piece, image: Image, runner: Runner) -> Piece:
    """Bring part of a map from the model's resolution back to the image's."""
    card = runner.network.card
    zoom = image.zoom(card.resolution)
    if zoom == (1, 1):
        return piece
    starts, picks = [], []
    corner = offset_in(piece.box, image.at(card.resolution))
    for start, size, limit, ratio in zip(corner, piece.box.shape[::-1], image.box.shape[::-1], zoom, strict=True):
        coarse = np.floor((np.arange(limit) + 0.5) / ratio).astype(int) - start
        own = np.flatnonzero((coarse >= 0) & (coarse < size))
        starts.append(int(own[0]) if len(own) else 0)
        picks.append(coarse[own])
    box = part(image.box, starts[0], starts[1], len(picks[0]), len(picks[1]))
    classes, confidence, percent = (
        values[..., picks[1][:, None], picks[0]] for values in (piece.classes, piece.confidence, piece.percent)
    )
    absent = np.isnan(image.read(box)[0])
    classes[absent], confidence[absent] = class_layout(card).nodata, NO_PERCENT
    return replace(piece, box=box, classes=classes, confidence=confidence, percent=percent)
