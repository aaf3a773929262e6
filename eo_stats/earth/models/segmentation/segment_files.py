"""Class maps of plain files, for `eo-stats segment`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import built_in, load_nomenclature
from eo_stats.core.text import code_key
from eo_stats.earth.geo.grid import crs_of, offset_in, part
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.vectors import in_crs, read_vector, require_polygons
from eo_stats.earth.models.delivered_images import open_images
from eo_stats.earth.models.file_inputs import note_missing_crs, note_unused, open_runner, require_crs, require_distinct
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_layout import layout_of, read_mosaic
from eo_stats.earth.models.image_series import dated
from eo_stats.earth.models.segmentation.inference_maps import NO_PERCENT, Piece, class_layout, pieces, write_map
from eo_stats.earth.models.segmentation.parcel_vote import by_parcel
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.earth.sources.deliveries.delivery import Stated
from eo_stats.ml.inference import Runner
from eo_stats.ml.registry import Registry


def segment_files(
    registry: Registry,
    reference: str,
    paths: Sequence[Path],
    out: Path,
    smoothing: int = 0,
    parcels: Path | None = None,
    stated: Stated | None = None,
) -> list[Path]:
    """Write a class map for each image, on the image's own grid.

    Args:
        registry: Holds the model.
        reference: Names the model.
        paths: Images, archives, or folders of them.
        out: The folder for the maps. Their confidence goes to `confidence/` within it.
        smoothing: Over how many of the model's pixels on each side the predictions are averaged.
        parcels: A file of polygons, each of which then gets its majority class.
        stated: The band names, scale, offset, nodata value and CRS that the user gave.

    Returns:
        The paths of the class maps.

    Raises:
        InputError: If two maps would have the same name, or a map would replace an image.
        ModelError: If the model does not suit the images.
    """
    polygons = read_vector(parcels) if parcels else None
    if polygons is not None:
        require_polygons(polygons, str(parcels))
    with Reader() as reader:
        delivered = open_images(paths, reader, stated or Stated())
        require_distinct(delivered, [image.delivery.name for image in delivered])
        targets = [out / f"{image.delivery.name}.tif" for image in delivered]
        written = {file.resolve() for target in targets for file in (target, out / "confidence" / target.name)}
        if clash := {Path(file).resolve() for image in delivered for file in image.delivery.files} & written:
            raise InputError(f"The map would replace the image {clash.pop()}. Choose another --out folder.")
        opened = [dated(image) for image in delivered]
        if parcels and polygons is not None:
            require_crs(opened, "the parcels cannot be placed on it")
            note_unused(polygons, parcels, opened)
        note_missing_crs(opened, "maps")
        runner, label = open_runner(registry, reference, SEGMENTATION)
        runner.network.set_post_processing(smoothing, probabilities=False)
        categories = runner.network.card.categories
        if any(code_key(category.code) != str(category.value) for category in categories):
            progress.done(
                f"In the maps, {', '.join(f'{category.value} is {category.code}' for category in categories)}."
            )
        images = [image.suited_to(runner.network.card, label) for image in opened]
        layout = layout_of(images)
        if layout.overlaps:
            pair = " and ".join(images[number].title for number in layout.overlaps[0])
            progress.done(f"Some images overlap, such as {pair}. Each map covers its whole image: do not add them up.")
        for image, target, around in zip(images, targets, layout.around, strict=True):
            geometries = None if polygons is None else in_crs(polygons, crs_of(image.box)).geometry
            segment_image(runner, image, target, geometries, [images[other] for other in around])
    return targets


def segment_image(
    runner: Runner, image: Image, target: Path, parcels: Sequence | None = None, around: Sequence[Image] = ()
) -> None:
    """Write the class map of one image, and its confidence in `confidence/` beside it.

    Args:
        runner: The model.
        image: The result of `Image.suited_to` for that model.
        target: The map's file.
        parcels: Polygons in the image's CRS, each of which gets its majority class.
        around: Neighbouring images, which give context beyond its edge.
    """
    card = runner.network.card
    legend = load_nomenclature(card.nomenclature) if not card.legend and card.nomenclature in built_in() else None
    box = image.at(card.resolution)
    read = partial(_read_with_context, image, box, around) if around else image.read
    predicted = pieces(runner, read, box, whole_image=not around, doing=f"Segmenting {image.title}")
    parts = (_on_own_pixels(piece, image, runner) for piece in predicted)
    final = parts if parcels is None else by_parcel(parts, np.array(parcels), card)
    write_map(final, image.box, card, legend, target, target.parent / "confidence" / target.name)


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
    starts = []
    picks = []
    corner = offset_in(piece.box, image.at(card.resolution))
    for start, size, limit, ratio in zip(corner, piece.box.shape[::-1], image.box.shape[::-1], zoom, strict=True):
        coarse = np.floor((np.arange(limit) + 0.5) / ratio).astype(int) - start
        covered = np.flatnonzero((coarse >= 0) & (coarse < size))
        starts.append(int(covered[0]) if len(covered) else 0)
        picks.append(coarse[covered])
    box = part(image.box, starts[0], starts[1], len(picks[0]), len(picks[1]))
    classes, confidence, percent = (
        values[..., picks[1][:, None], picks[0]] for values in (piece.classes, piece.confidence, piece.percent)
    )
    no_data = np.isnan(image.read(box)[0])
    classes[no_data] = class_layout(card).nodata
    confidence[no_data] = NO_PERCENT
    return replace(piece, box=box, classes=classes, confidence=confidence, percent=percent)
