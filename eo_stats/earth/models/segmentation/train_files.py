"""Training a segmentation network on plain files, for `eo-stats train land-cover`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.delivered_images import open_image
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_series import dated
from eo_stats.earth.models.preparation import base_card, resolution_of
from eo_stats.earth.models.segmentation.dataset import LandCoverData
from eo_stats.earth.models.segmentation.label_files import Legend
from eo_stats.earth.models.segmentation.training import train_land_cover
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.earth.preprocessing.training_labels import Labels, VectorLabels, layered
from eo_stats.ml.card import Version
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry


def train_land_cover_files(
    registry: Registry,
    name: str,
    pairs: Sequence[tuple[Path, Path]],
    hyperparameters: Hyperparameters,
    legend: Legend,
    bands: Sequence[str] = (),
) -> Version:
    """Train a land-cover model on image files, and register it.

    Args:
        registry: Where the run and the model go.
        name: The model's registered name.
        pairs: Each image, with its raster or vector file of labels. The first image sets the resolution.
        hyperparameters: The architecture, the length of training and any base model.
        legend: How to read the labels.
        bands: The bands to train on; by default, all those of the first image.

    Raises:
        InputError: If the images differ in bit depth or in dates, or `bands` selects among unnamed bands.
    """
    with Reader() as reader:
        first = _open_for_training(pairs[0][0], reader, hyperparameters)
        if 0 < len(bands) < len(first.bands) and all(band.startswith("band") for band in bands):
            raise InputError(
                f"{first.name} does not name its {len(first.bands)} bands, so a model could not find "
                f"{listing(bands)} again. Name the bands in the file, or save it with those bands alone."
            )
        first = first.with_bands(bands, "--bands") if bands else first
        regions = []
        grids_and_labels = []
        for image_path, labels_path in pairs:
            progress.doing(f"Reading {image_path}")
            image = _open_for_training(image_path, reader, hyperparameters).with_bands(list(first.bands), first.name)
            if (image.eight_bit, image.dates) != (first.eight_bit, first.dates):
                raise InputError(
                    f"{image.name} and {first.name} differ in bits or in dates. Give images that are alike."
                )
            regions.append(TrainingRegion.load(image, image.at(resolution_of(first))))
            grids_and_labels.append((image.box, labels_path))
        legend = legend.completed(grids_and_labels, reader)
        # A file of polygons for several images is one layer, or each image would miss the others' polygons.
        by_path: dict[Path, Labels] = {}
        layers = []
        for box, path in grids_and_labels:
            if not isinstance(by_path.get(path), VectorLabels):
                by_path[path] = legend.open(path, box, reader, hyperparameters.base)
            layers.append(by_path[path])
        labels = [partial(layered, [(layer, legend.margin)]) for layer in layers]
        data = LandCoverData(
            regions,
            labels,
            hyperparameters.seed,
            base=base_card(hyperparameters),
            layers=layers,
            nomenclature=legend.nomenclature,
        )
    return train_land_cover(registry, name, data, first, hyperparameters, legend.nomenclature)


def _open_for_training(path: Path, reader: Reader, hyperparameters: Hyperparameters) -> Image:
    """Open an image with the values that it stores, unless the model to fine-tune was trained on reflectance."""
    image = open_image(path, reader)
    base = base_card(hyperparameters)
    return dated(image.in_reflectance() if base and base.takes_reflectance else image)
