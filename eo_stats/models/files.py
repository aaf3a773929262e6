"""Training and prediction on plain files, for `eo-stats train`, `segment` and `detect`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.core.files import replacing
from eo_stats.core.grid import crs_of, offset_in, part
from eo_stats.core.nomenclatures import Nomenclature, built_in, load_nomenclature
from eo_stats.core.rasters import RASTER_SUFFIXES, Reader
from eo_stats.core.vectors import read_vector
from eo_stats.models.annotations import read_annotations
from eo_stats.models.card import Task
from eo_stats.models.detections import find_trees
from eo_stats.models.grounds import Ground
from eo_stats.models.images import Image
from eo_stats.models.land_cover_training import LandCoverData
from eo_stats.models.registry import Registry, Version
from eo_stats.models.runner import Runner, fold_norms
from eo_stats.models.segmentation import NO_PERCENT, Piece, class_layout, pieces, write_map
from eo_stats.models.training import Choices, resolution_of, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.preprocessing.labels import Labels, RasterLabels, VectorLabels

_PICTURE_SUFFIXES = (*RASTER_SUFFIXES, ".png", ".jpg", ".jpeg")
_COMMANDS = {"land_cover": "segment", "trees": "detect"}


def train_land_cover_files(
    registry: Registry,
    name: str,
    pairs: Sequence[tuple[Path, Path]],
    choices: Choices,
    nomenclature: Nomenclature | None = None,
    column: str = "class",
) -> Version:
    """Train on pairs of an image and its labels, at the first image's resolution and on its bands."""
    with Reader() as reader:
        first = Image.open(str(pairs[0][0]), reader)
        grounds, labels = [], []
        for image_path, labels_path in pairs:
            progress.doing(f"Reading {image_path}")
            image = Image.open(str(image_path), reader).with_bands(list(first.bands), first.name)
            if image.eight_bit != first.eight_bit:
                raise InputError(f"{image.name} and {first.name} are not both 8-bit. Give images on one scale.")
            grounds.append(Ground.load(image, image.at(resolution_of(first))))
            labels.append(_labels(labels_path, reader, nomenclature, column).on)
        data = LandCoverData(grounds, labels, choices.seed)
    return train_land_cover(registry, name, data, first, choices, nomenclature.name if nomenclature else None)


def _labels(path: Path, reader: Reader, nomenclature: Nomenclature | None, column: str) -> Labels:
    if path.suffix.lower() in RASTER_SUFFIXES:
        return RasterLabels([str(path)], reader, nomenclature)
    return VectorLabels(read_vector(path), column, str(path), nomenclature)


def train_tree_files(registry: Registry, name: str, folder: Path, annotations: Path, choices: Choices) -> Version:
    """Train on the images of a folder that the annotations name or cover, at the first one's resolution."""
    trees = read_annotations(annotations)
    with Reader() as reader:
        files = {Path(href).name: href for href in reader.access.find(str(folder), _PICTURE_SUFFIXES)}
        if trees.boxes is not None:
            named = list(dict.fromkeys(trees.boxes["image"]))
            absent = [image for image in named if image not in files]
            if len(absent) == len(named):
                raise InputError(f"{folder} has none of the images of {annotations}: {listing(absent)}. Check both.")
            if absent:
                progress.done(
                    f"{len(absent)} annotated images are not in {folder}, and are left out: {listing(absent, 3)}"
                )
            files = {image: files[image] for image in named if image in files}
        images = {file: _picture(href, reader) for file, href in files.items()}
        first = next(iter(images.values()))
        common = [band for band in first.bands if all(band in image.bands for image in images.values())]
        first, resolution, parcels = first.with_bands(common or list(first.bands), first.name), resolution_of(first), []
        for file, image in images.items():
            progress.doing(f"Reading {file}")
            boxes = trees.on(file, image.box) / (*image.zoom(resolution) * 2, 1)
            # An image that a vector file does not reach is unannotated, rather than free of trees.
            if len(boxes) or trees.boxes is not None:
                parcels.append(
                    Parcel(Ground.load(image.with_bands(list(first.bands), first.name), image.at(resolution)), boxes)
                )
    return train_trees(registry, name, tree_data(parcels, trees.labels, choices.seed), first, choices, resolution)


def _picture(href: str, reader: Reader) -> Image:
    image = Image.open(href, reader, anywhere=True)
    return image if image.eight_bit or not image.glance().size else image.as_picture(image.glance())


def _runner(registry: Registry, reference: str, task: Task) -> tuple[Runner, str]:
    version = registry.resolve(reference)
    network = registry.load(version)
    if network.card.task != task:
        raise ModelError(f"{version.label} is a model for `eo-stats {_COMMANDS[network.card.task]}`. Name another.")
    return Runner(fold_norms(network)), version.label


def _distinct(images: Sequence[Path], names: list[str]) -> None:
    twice = [str(path) for path, name in zip(images, names, strict=True) if names.count(name) > 1]
    if twice:
        raise InputError(f"{listing(twice, 4)} have the same name, so their results would mix. Rename or omit one.")


def segment_files(registry: Registry, reference: str, paths: Sequence[Path], out: Path) -> list[Path]:
    """Write each image's class map on its own pixels, and its confidence under `confidence/`."""
    _distinct(paths, [path.stem for path in paths])
    targets = [out / f"{path.stem}.tif" for path in paths]
    if clash := {path.resolve() for path in paths} & {target.resolve() for target in targets}:
        raise InputError(f"The map would replace the image {clash.pop()}. Choose another --out folder.")
    with Reader() as reader:
        opened = [Image.open(str(path), reader) for path in paths]
        runner, label = _runner(registry, reference, "land_cover")
        card = runner.network.card
        legend = load_nomenclature(card.nomenclature) if card.nomenclature in built_in() else None
        for image, target in zip([image.suited_to(card, label) for image in opened], targets, strict=True):
            progress.doing(f"Segmenting {image.name}")
            parts = (
                _on_own_pixels(piece, image, runner) for piece in pieces(runner, image.read, image.at(card.resolution))
            )
            write_map(parts, image.box, card, legend, target, out / "confidence" / target.name)
    return targets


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
    classes, confidence = (values[np.ix_(picks[1], picks[0])] for values in (piece.classes, piece.confidence))
    absent = np.isnan(image.read(box)[0])
    classes[absent], confidence[absent] = class_layout(card).nodata, NO_PERCENT
    return replace(piece, box=box, classes=classes, confidence=confidence)


def detect_files(registry: Registry, reference: str, paths: Sequence[Path], out: Path) -> gpd.GeoDataFrame:
    """Write the trees of some images, in the first one's CRS, or in pixels if they have none."""
    if out.suffix.lower() != ".gpkg":
        raise InputError(f"{out} must end in .gpkg: the trees are written as a GeoPackage.")
    _distinct(paths, [path.name for path in paths])
    with Reader() as reader:
        opened = [Image.open(str(path), reader, anywhere=True) for path in paths]
        if len({image.box.crs is None for image in opened}) > 1:
            unplaced = next(image.name for image in opened if image.box.crs is None)
            raise InputError(f"{unplaced} has no CRS, while other images have one. Run them separately.")
        runner, label = _runner(registry, reference, "trees")
        found = list(_trees([image.suited_to(runner.network.card, label) for image in opened], runner))
    trees = pd.concat([frame.to_crs(found[0].crs) if frame.crs else frame for frame in found], ignore_index=True)
    with replacing(out) as draft:
        trees.to_file(draft, layer="trees", geometry_type="Polygon")
    return trees


def _trees(images: Sequence[Image], runner: Runner) -> Iterator[gpd.GeoDataFrame]:
    card = runner.network.card
    for image in images:
        progress.doing(f"Detecting trees in {image.name}")
        box = image.at(card.resolution)
        trees = find_trees(runner, image.read, box)
        crowns = shapely.transform(
            shapely.box(*trees[:, :4].T), lambda x, y, box=box: box.affine @ (x, y), interleaved=False
        )
        labels = np.array(card.classes)[trees[:, 4].astype(int)]
        columns = {"image": np.full(len(trees), Path(image.name).name), "score": trees[:, 5].round(4), "label": labels}
        yield gpd.GeoDataFrame(columns, geometry=crowns, crs=crs_of(box) if box.crs else None)
