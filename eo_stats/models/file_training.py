"""Training on plain files, for `eo-stats train`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from eo_stats.core import progress
from eo_stats.core.crosswalks import Crosswalk
from eo_stats.core.errors import InputError, listing
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.rasters import RASTER_SUFFIXES, Reader
from eo_stats.core.vectors import read_vector
from eo_stats.models.annotations import read_annotations
from eo_stats.models.grounds import Ground
from eo_stats.models.images import Image
from eo_stats.models.land_cover_training import LandCoverData
from eo_stats.models.registry import Registry, Version
from eo_stats.models.training import Choices, resolution_of, train_land_cover, train_trees
from eo_stats.models.tree_training import Parcel, tree_data
from eo_stats.preprocessing.labels import Labels, RasterLabels, VectorLabels, layered

_PICTURE_SUFFIXES = (*RASTER_SUFFIXES, ".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Legend:
    """How to read files of labels. The fields are those of a layer of training labels in the settings."""

    nomenclature: Nomenclature | None = None
    crosswalk: Crosswalk | None = None
    column: str = "class"
    margin: float = 0

    def open(self, path: Path, reader: Reader) -> Labels:
        """Return the labels of a raster or of a vector file."""
        if path.suffix.lower() in RASTER_SUFFIXES:
            return RasterLabels([str(path)], reader, self.nomenclature, None, self.crosswalk)
        return VectorLabels(read_vector(path), self.column, str(path), self.nomenclature, self.crosswalk)


def train_land_cover_files(
    registry: Registry,
    name: str,
    pairs: Sequence[tuple[Path, Path]],
    choices: Choices,
    legend: Legend,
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
            labels.append(partial(layered, [(legend.open(labels_path, reader), legend.margin)]))
        data = LandCoverData(grounds, labels, choices.seed)
    return train_land_cover(
        registry, name, data, first, choices, legend.nomenclature.name if legend.nomenclature else None
    )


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
    if image.eight_bit:
        return image
    seen = image.glance()
    return image.as_picture(seen) if seen.size else image
