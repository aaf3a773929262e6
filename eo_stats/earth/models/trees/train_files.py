"""Training a tree detector on plain files, for `eo-stats train trees`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.earth.geo.rasters import PICTURE_SUFFIXES, Reader
from eo_stats.earth.models.file_inputs import open_runner
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_sets import all_suited_to, as_8_bit_images
from eo_stats.earth.models.preparation import base_card, resolution_of
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.models.trees.annotations import Annotations
from eo_stats.earth.models.trees.dataset import AnnotatedImage, tree_data
from eo_stats.earth.models.trees.find import find_trees
from eo_stats.earth.models.trees.orientation import orientation_of
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.earth.models.trees.training import train_trees
from eo_stats.ml.card import Version
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry


def train_tree_files(
    registry: Registry, name: str, folder: Path, trees: Annotations, hyperparameters: Hyperparameters
) -> Version:
    """Train a tree detector on the images of a folder that the annotations name or cover, and register it.

    The model takes the resolution of its base model, or else of the first image.

    Raises:
        InputError: If the folder holds none of the annotated images, or no tree falls on them.
    """
    with Reader() as reader:
        files = _files(folder, reader)
        named = trees.files(files)
        absent = [image for image, file in named.items() if file is None]
        if named and len(absent) == len(named):
            raise InputError(f"{folder} has none of the images of {trees.name}: {listing(absent)}. Check both.")
        hrefs = {image: files[file] for image, file in named.items() if file} or files
        images = _open_8_bit(hrefs, reader, hyperparameters)
        first = next(iter(images.values()))
        annotated = []
        resolution = _resolution(first, hyperparameters)
        used = set()
        for key, image in images.items():
            progress.doing(f"Reading {image.name}")
            orientation = reader.use(image.name, orientation_of)
            zoom = (*image.zoom(resolution) * 2, 1)
            boxes = trees.on(key, image.box, orientation) / zoom
            # An image that a vector file does not reach is unannotated, rather than free of trees.
            if len(boxes) or named:
                annotated.append(AnnotatedImage(TrainingRegion.load(image, image.at(resolution)), boxes))
                _mask_crowds(annotated[-1], trees.on(key, image.box, orientation, crowds=True) / zoom)
                used.add(Path(image.name).name)
    unused = sorted(set(files) - used)
    left_out = {
        **trees.left_out,
        f"annotated images that are not in {folder} ({listing(absent, 3)})": len(absent),
        f"images without annotations ({listing(unused, 3)})": len(unused),
        "trees that lie on none of the images": trees.count - sum(len(example.trees) for example in annotated),
    }
    data = tree_data(annotated, trees.labels, hyperparameters.seed, base_card(hyperparameters), left_out=left_out)
    return train_trees(registry, name, data, first, hyperparameters, {"resolution": resolution})


def _mask_crowds(example: AnnotatedImage, crowds: np.ndarray) -> None:
    """Mask the pixels under groups of trees, which are neither one tree nor background."""
    if not len(crowds):
        return
    masked = np.zeros(example.region.box.shape, bool)
    for boxes, state in ((crowds, True), (example.trees, False)):
        for left, top, right, bottom in boxes[:, :4].clip(0).round().astype(int):
            masked[top:bottom, left:right] = state
    example.region.values[:, masked] = np.nan


def train_trees_from_teacher(
    registry: Registry, name: str, folder: Path, teacher: str, hyperparameters: Hyperparameters
) -> Version:
    """Train a tree detector on pseudo-labels: what the model `teacher` detects in the images of a folder."""
    runner, label = open_runner(registry, teacher, TREE_DETECTION)
    card = runner.network.card
    annotated = []
    with Reader() as reader:
        images = list(_open_8_bit(_files(folder, reader), reader, hyperparameters).values())
        resolution = _resolution(images[0], hyperparameters)
        teacher_inputs = all_suited_to(
            [Image.open(image.name, reader, allow_no_crs=True) for image in images], card, label
        )
        for number, (image, teacher_input) in enumerate(zip(images, teacher_inputs, strict=True), 1):
            progress.doing(f"Labelling with {label}: image {number} of {len(images)}")
            found = find_trees(runner, teacher_input.read, teacher_input.at(card.resolution))[:, :5]
            found *= (*teacher_input.zoom(card.resolution) * 2, 1)
            region = TrainingRegion.load(image, image.at(resolution))
            annotated.append(AnnotatedImage(region, found / (*image.zoom(resolution) * 2, 1)))
    data = tree_data(annotated, card.classes, hyperparameters.seed, card, base_card(hyperparameters))
    fields = {"resolution": resolution, "origin": f"model-labelled by {label}"}
    return train_trees(registry, name, data, images[0], hyperparameters, fields)


def _files(folder: Path, reader: Reader) -> dict[str, str]:
    hrefs = list(reader.access.find(str(folder), PICTURE_SUFFIXES))
    files = {Path(href).name: href for href in hrefs}
    if duplicates := [href for href in hrefs if files[Path(href).name] != href]:
        raise InputError(
            f"{duplicates[0]} and {files[Path(duplicates[0]).name]} have the same name. Rename or omit one."
        )
    return files


def _resolution(first: Image, hyperparameters: Hyperparameters) -> float | None:
    """Return the first image's resolution; in a fine-tuning, that of the base model."""
    own = resolution_of(first)
    base = base_card(hyperparameters)
    return (base.resolution or own) if base and own else own


def _open_8_bit(hrefs: dict[str, str], reader: Reader, hyperparameters: Hyperparameters) -> dict[str, Image]:
    """Open images in 8 bits, with the bands that they all have."""
    images = {key: _with_colours(href, reader) for key, href in hrefs.items()}
    first = next(iter(images.values()))
    common = [band for band in first.bands if all(band in image.bands for image in images.values())]
    # A fourth band that the base never saw would stop the model from running on RGB images.
    base = base_card(hyperparameters)
    bands = base.bands if base else common or list(first.bands)
    converted = as_8_bit_images([image.with_bands(bands, first.name) for image in images.values()])
    return dict(zip(images, converted, strict=True))


def _with_colours(href: str, reader: Reader) -> Image:
    """Open an image, and take three or four bands without names for colours."""
    image = Image.open(href, reader, allow_no_crs=True)
    if len(image.bands) in (3, 4) and all(band.startswith("band") for band in image.bands):
        image = replace(image, bands=dict(zip(("red", "green", "blue", "nir"), image.bands.values(), strict=False)))
    return image
