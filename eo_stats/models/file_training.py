"""Training on plain files, for `eo-stats train`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.rasters import PICTURE_SUFFIXES, Reader
from eo_stats.models.annotations import Annotations
from eo_stats.models.card import Version
from eo_stats.models.delivered_images import open_image
from eo_stats.models.detections import find_trees
from eo_stats.models.file_prediction import open_runner
from eo_stats.models.grounds import Ground
from eo_stats.models.image_sets import all_suited_to, as_pictures
from eo_stats.models.images import Image
from eo_stats.models.label_files import Legend
from eo_stats.models.land_cover_data import LandCoverData
from eo_stats.models.orientation import orientation_of
from eo_stats.models.registry import Registry
from eo_stats.models.series import dated
from eo_stats.models.training import Choices, resolution_of, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.preprocessing.labels import Labels, VectorLabels, layered


def train_land_cover_files(
    registry: Registry,
    name: str,
    pairs: Sequence[tuple[Path, Path]],
    choices: Choices,
    legend: Legend,
    bands: Sequence[str] = (),
) -> Version:
    """Train on pairs of an image and its labels, at the first image's resolution, on `bands` or on all of its own."""
    with Reader() as reader:
        first = _to_learn_from(pairs[0][0], reader, choices)
        if 0 < len(bands) < len(first.bands) and all(band.startswith("band") for band in bands):
            raise InputError(
                f"{first.name} does not name its {len(first.bands)} bands, so a model could not find "
                f"{listing(bands)} again. Name the bands in the file, or save it with those bands alone."
            )
        first = first.with_bands(bands, "--bands") if bands else first
        grounds = []
        placed = []
        for image_path, labels_path in pairs:
            progress.doing(f"Reading {image_path}")
            image = _to_learn_from(image_path, reader, choices).with_bands(list(first.bands), first.name)
            if (image.eight_bit, image.dates) != (first.eight_bit, first.dates):
                raise InputError(
                    f"{image.name} and {first.name} differ in bits or in dates. Give images that are alike."
                )
            grounds.append(Ground.load(image, image.at(resolution_of(first))))
            placed.append((image.box, labels_path))
        legend = legend.completed(placed, reader)
        # A file of polygons for several images is one layer, or each image would miss the others' polygons.
        by_path: dict[Path, Labels] = {}
        layers = []
        for box, path in placed:
            if not isinstance(by_path.get(path), VectorLabels):
                by_path[path] = legend.open(path, box, reader, choices.base)
            layers.append(by_path[path])
        labels = [partial(layered, [(layer, legend.margin)]) for layer in layers]
        data = LandCoverData(
            grounds, labels, choices.seed, base=choices.base_card, layers=layers, nomenclature=legend.nomenclature
        )
    return train_land_cover(registry, name, data, first, choices, legend.nomenclature)


def _to_learn_from(path: Path, reader: Reader, choices: Choices) -> Image:
    """Open an image with the values that it stores, unless the model to fine-tune learnt from reflectance."""
    image = open_image(path, reader)
    return dated(image.in_reflectance() if choices.base_card and choices.base_card.takes_reflectance else image)


def train_tree_files(registry: Registry, name: str, folder: Path, trees: Annotations, choices: Choices) -> Version:
    """Train on the images of a folder that the annotations name or cover, at the first one's resolution."""
    with Reader() as reader:
        files = _files(folder, reader)
        named = trees.files(files)
        absent = [image for image, file in named.items() if file is None]
        if named and len(absent) == len(named):
            raise InputError(f"{folder} has none of the images of {trees.name}: {listing(absent)}. Check both.")
        hrefs = {image: files[file] for image, file in named.items() if file} or files
        images = _pictures(hrefs, reader, choices)
        first, parcels = next(iter(images.values())), []
        resolution = _resolution(first, choices)
        used = set()
        for key, image in images.items():
            progress.doing(f"Reading {image.name}")
            orientation = reader.use(image.name, orientation_of)
            zoom = (*image.zoom(resolution) * 2, 1)
            boxes = trees.on(key, image.box, orientation) / zoom
            # An image that a vector file does not reach is unannotated, rather than free of trees.
            if len(boxes) or named:
                parcels.append(Parcel(Ground.load(image, image.at(resolution)), boxes))
                _hide(parcels[-1], trees.on(key, image.box, orientation, crowds=True) / zoom)
                used.add(Path(image.name).name)
    unused = sorted(set(files) - used)
    left_out = {
        **trees.left_out,
        f"annotated images that are not in {folder} ({listing(absent, 3)})": len(absent),
        f"images without annotations ({listing(unused, 3)})": len(unused),
        "trees that lie on none of the images": trees.count - sum(len(parcel.trees) for parcel in parcels),
    }
    data = tree_data(parcels, trees.labels, choices.seed, choices.base_card, left_out=left_out)
    return train_trees(registry, name, data, first, choices, {"resolution": resolution})


def _hide(parcel: Parcel, crowds: np.ndarray) -> None:
    """Blank the ground under groups of trees, which is neither one tree nor empty land."""
    if not len(crowds):
        return
    hidden = np.zeros(parcel.ground.box.shape, bool)
    for boxes, state in ((crowds, True), (parcel.trees, False)):
        for left, top, right, bottom in boxes[:, :4].clip(0).round().astype(int):
            hidden[top:bottom, left:right] = state
    parcel.ground.values[:, hidden] = np.nan


def train_trees_from_teacher(registry: Registry, name: str, folder: Path, teacher: str, choices: Choices) -> Version:
    """Train on what another model detects in the images of a folder."""
    runner, label = open_runner(registry, teacher, "trees")
    card, parcels = runner.network.card, []
    with Reader() as reader:
        images = list(_pictures(_files(folder, reader), reader, choices).values())
        resolution = _resolution(images[0], choices)
        shown = all_suited_to([Image.open(image.name, reader, anywhere=True) for image in images], card, label)
        for number, (image, seen) in enumerate(zip(images, shown, strict=True), 1):
            progress.doing(f"Labelling with {label}: image {number} of {len(images)}")
            found = find_trees(runner, seen.read, seen.at(card.resolution))[:, :5]
            found *= (*seen.zoom(card.resolution) * 2, 1)
            parcels.append(Parcel(Ground.load(image, image.at(resolution)), found / (*image.zoom(resolution) * 2, 1)))
    data = tree_data(parcels, card.classes, choices.seed, card, choices.base_card)
    fields = {"resolution": resolution, "origin": f"model-labelled by {label}"}
    return train_trees(registry, name, data, images[0], choices, fields)


def _files(folder: Path, reader: Reader) -> dict[str, str]:
    hrefs = list(reader.access.find(str(folder), PICTURE_SUFFIXES))
    files = {Path(href).name: href for href in hrefs}
    if twice := [href for href in hrefs if files[Path(href).name] != href]:
        raise InputError(f"{twice[0]} and {files[Path(twice[0]).name]} have the same name. Rename or omit one.")
    return files


def _resolution(first: Image, choices: Choices) -> float | None:
    """Return the first image's resolution; in a fine-tuning, the one at which the base knows trees."""
    own = resolution_of(first)
    return (choices.base_card.resolution or own) if choices.base_card and own else own


def _pictures(hrefs: dict[str, str], reader: Reader, choices: Choices) -> dict[str, Image]:
    """Open images as 8-bit pictures, with the bands that they all have."""
    images = {key: _with_colours(href, reader) for key, href in hrefs.items()}
    first = next(iter(images.values()))
    common = [band for band in first.bands if all(band in image.bands for image in images.values())]
    # A fourth band that the base never saw would stop the model from running on plain colour pictures.
    bands = choices.base_card.bands if choices.base_card else common or list(first.bands)
    pictures = as_pictures([image.with_bands(bands, first.name) for image in images.values()])
    return dict(zip(images, pictures, strict=True))


def _with_colours(href: str, reader: Reader) -> Image:
    """Open an image, and take three or four bands without names for colours."""
    image = Image.open(href, reader, anywhere=True)
    if len(image.bands) in (3, 4) and all(band.startswith("band") for band in image.bands):
        image = replace(image, bands=dict(zip(("red", "green", "blue", "nir"), image.bands.values(), strict=False)))
    return image
