"""Prediction on plain files: the model to run, and `eo-stats segment`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np

from eo_stats.core import progress
from eo_stats.core.crs import outline_in
from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.core.grid import crs_of, offset_in, outline_of, part
from eo_stats.core.names import code_key
from eo_stats.core.nomenclatures import built_in, load_nomenclature
from eo_stats.core.rasters import RASTER_SUFFIXES, Reader
from eo_stats.core.vectors import in_crs, read_vector, require_polygons
from eo_stats.models.card import Task
from eo_stats.models.images import Image
from eo_stats.models.majority import by_parcel
from eo_stats.models.registry import Registry
from eo_stats.models.runner import Runner, for_inference
from eo_stats.models.segmentation import NO_PERCENT, Piece, class_layout, pieces, write_map
from eo_stats.models.series import dated

PICTURE_SUFFIXES = (*RASTER_SUFFIXES, ".png", ".jpg", ".jpeg")
_COMMANDS = {"land_cover": "segment", "trees": "detect"}


def open_runner(registry: Registry, reference: str, task: Task) -> tuple[Runner, str]:
    """Return a model ready to predict, and its label."""
    version = registry.resolve(reference)
    network = registry.load(version)
    if network.card.task != task:
        raise ModelError(f"{version.label} is a model for `eo-stats {_COMMANDS[network.card.task]}`. Name another.")
    return Runner(for_inference(network)), version.label


def images_in(paths: Sequence[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Return some files, with each folder among them replaced by its own images."""
    images = []
    for path in paths:
        inside = sorted(path.glob("[!.]*")) if path.is_dir() else None
        found = [path] if inside is None else [file for file in inside if file.suffix.lower() in suffixes]
        if not found:
            raise InputError(f"{path} holds no image ending in {listing(suffixes)}. Name the folder that does.")
        images += found
    return images


def note_unused(parcels: gpd.GeoDataFrame, owner: Path, images: Sequence[Image]) -> None:
    """Say so if no parcel lies on an image, since the result would not show it."""
    grounds = [outline_in(outline_of(image.box), crs_of(image.box), parcels.crs.to_wkt()) for image in images]
    if not parcels.sindex.query(grounds, "intersects").size:
        progress.done(f"No parcel of {owner} lies on these images, so none is used. Check the file and its CRS.")


def require_distinct(images: Sequence[Path], names: list[str]) -> None:
    """Refuse images whose results would have the same name."""
    twice = [str(path) for path, name in zip(images, names, strict=True) if names.count(name) > 1]
    if twice:
        raise InputError(f"{listing(twice, 4)} have the same name, so their results would mix. Rename or omit one.")


def segment_files(
    registry: Registry,
    reference: str,
    paths: Sequence[Path],
    out: Path,
    smoothing: int = 0,
    parcels: Path | None = None,
) -> list[Path]:
    """Write each image's class map on its own pixels, and its confidence under `confidence/`."""
    paths = images_in(paths, RASTER_SUFFIXES)
    require_distinct(paths, [path.stem for path in paths])
    targets = [out / f"{path.stem}.tif" for path in paths]
    written = {file.resolve() for target in targets for file in (target, out / "confidence" / target.name)}
    if clash := {path.resolve() for path in paths} & written:
        raise InputError(f"The map would replace the image {clash.pop()}. Choose another --out folder.")
    fields = read_vector(parcels) if parcels else None
    if fields is not None:
        require_polygons(fields, str(parcels))
    with Reader() as reader:
        opened = [dated(Image.open(str(path), reader)) for path in paths]
        if parcels and fields is not None:
            note_unused(fields, parcels, opened)
        runner, label = open_runner(registry, reference, "land_cover")
        runner.network.finish(smoothing, probabilities=False)
        categories = runner.network.card.categories
        if any(code_key(category.code) != str(category.value) for category in categories):
            progress.done(f"In the maps, {', '.join(f'{own.value} is {own.code}' for own in categories)}.")
        for image, target in zip(
            [image.suited_to(runner.network.card, label) for image in opened], targets, strict=True
        ):
            segment_image(runner, image, target, None if fields is None else in_crs(fields, crs_of(image.box)).geometry)
    return targets


def segment_image(runner: Runner, image: Image, target: Path, parcels: Sequence | None = None) -> None:
    """Write the map of an image that suits the model."""
    card = runner.network.card
    legend = load_nomenclature(card.nomenclature) if not card.legend and card.nomenclature in built_in() else None
    found = pieces(runner, image.read, image.at(card.resolution), doing=f"Segmenting {image.name}")
    parts = (_on_own_pixels(piece, image, runner) for piece in found)
    drawn = parts if parcels is None else by_parcel(parts, np.array(parcels), card)
    write_map(drawn, image.box, card, legend, target, target.parent / "confidence" / target.name)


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
