"""Prediction on plain files, for `eo-stats segment` and `detect`."""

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
from eo_stats.core.nomenclatures import built_in, load_nomenclature
from eo_stats.core.rasters import Reader
from eo_stats.models.card import Task
from eo_stats.models.detections import find_trees
from eo_stats.models.images import Image
from eo_stats.models.registry import Registry
from eo_stats.models.runner import Runner, fold_norms
from eo_stats.models.segmentation import NO_PERCENT, Piece, class_layout, pieces, write_map

_COMMANDS = {"land_cover": "segment", "trees": "detect"}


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
