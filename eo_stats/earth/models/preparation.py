"""Preparing the training of a network of images: its card, its starting weights and its length."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np
import shapely
import torch

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.records import fingerprint
from eo_stats.earth.models import band_transfer
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_card import COARSE, ImageCard
from eo_stats.earth.models.image_network import ImageNetwork
from eo_stats.earth.models.training_region import TrainingRegion, statistics
from eo_stats.ml import serialisation
from eo_stats.ml.card import NO_PRETRAINING
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.task import Task, task_named

# By default each pixel is seen about this many times, within the architecture's limit.
_PASSES = 150
_FEWEST_STEPS = 300
# A fine-tuning takes this share of the steps, and of the learning rate.
FINE_TUNING = 0.3


class TrainingData(Protocol):
    """Labelled images."""

    @property
    def regions(self) -> Sequence[TrainingRegion]:
        """The training regions."""

    @property
    def footprint(self) -> shapely.Geometry:
        """The area that they cover, in longitude and latitude."""

    @property
    def digest(self) -> Any:
        """A summary of the labels that changes when they do, for the training's fingerprint."""


def base_network(hyperparameters: Hyperparameters) -> ImageNetwork | None:
    """Return the base network of a fine-tuning; None if the training has no base model."""
    return cast(ImageNetwork, hyperparameters.base.network) if hyperparameters.base else None


def base_card(hyperparameters: Hyperparameters) -> ImageCard | None:
    """Return the base model's card; None if the training has no base model."""
    network = base_network(hyperparameters)
    return network.card if network else None


def resolution_of(image: Image) -> float | None:
    """Return an image's ground resolution in metres, rounded to two digits to drop the projection's scale error."""
    return image.pixel_metres and float(f"{math.sqrt(math.prod(image.pixel_metres)):.2g}")


def initial_network(
    task: Task,
    classes: list[str],
    data: TrainingData,
    image: Image,
    hyperparameters: Hyperparameters,
    fields: dict[str, Any],
) -> ImageNetwork:
    """Build the network to train, with its card and its starting weights.

    Args:
        task: Segmentation or tree detection.
        classes: The class of each output.
        data: Gives the bands' statistics and the footprint.
        image: One of the training images, for the bands, the dates and the resolution.
        hyperparameters: The architecture, the encoder, the seed and any base model.
        fields: Fields of the card, which override those that are derived here.

    Raises:
        ModelError: If the images suit neither the architecture nor the base model.
    """
    name, architecture = task.architecture(hyperparameters.architecture or ("temporal" if image.dates > 1 else None))
    mean, std = statistics(data.regions, image.dates)
    encoder = (
        NO_PRETRAINING if architecture.encoder == NO_PRETRAINING else hyperparameters.encoder or architecture.encoder
    )
    context = {"context": 2} if name == "unet" and (resolution_of(image) or 0) >= COARSE else {}
    described = {
        "task": task.name,
        "architecture": name,
        "encoder": encoder,
        "shape": architecture.shape | context,
        "bands": list(image.bands),
        "dates": image.dates,
        "eight_bit": image.eight_bit,
        "mean": mean,
        "std": std,
        "resolution": resolution_of(image),
        "classes": classes,
        "footprint": None if data.footprint.is_empty else shapely.to_wkt(data.footprint, rounding_precision=8),
    }
    card = ImageCard.model_validate(described | fields)
    base = hyperparameters.base
    if name == "temporal" and card.dates == 1:
        raise ModelError(
            f"{image.name} has one date, and a temporal network needs a series. Name the bands like "
            f"{card.bands[0]}_2024-06, or in a workspace set land_use.series = true."
        )
    torch.manual_seed(hyperparameters.seed)
    progress.doing(f"Preparing {name if base is None else base.label}")
    if base is None:
        return cast(ImageNetwork, serialisation.build(card, pretrained=True))
    pretrained = cast(ImageNetwork, base.network)
    sources = band_transfer.band_sources(card, pretrained.card, base.label)
    inherited = pretrained.card.model_dump(include={"architecture", "encoder", "shape", "origin"}) | {
        "base": base.label
    }
    network = serialisation.build(
        band_transfer.with_base_scale(card, pretrained.card, sources).model_copy(update=inherited)
    )
    assert isinstance(network, ImageNetwork)
    band_transfer.inherit(network, pretrained, sources)
    return network


def training_parameters(
    card: ImageCard, data: TrainingData, pixels: int, per_step: int, hyperparameters: Hyperparameters
) -> dict[str, Any]:
    """Return everything that decides the outcome of a training, to be logged and fingerprinted.

    Args:
        card: That of the network to train.
        data: The labelled images.
        pixels: How many pixels the training set has.
        per_step: How many pixels a batch has. With `pixels`, it sets the default number of steps.
        hyperparameters: The seed, and the number of steps if the user chose it.
    """
    max_steps = task_named(card.task).architecture(card.architecture)[1].steps
    default_steps = min(max(_PASSES * pixels // per_step, _FEWEST_STEPS), max_steps)
    steps = hyperparameters.steps or (
        max(round(default_steps * FINE_TUNING), min(default_steps, 200)) if card.base else default_steps
    )
    named = {"architecture", "encoder", "shape", "bands", "dates", "months", "resolution", "base", "origin"}
    digest = fingerprint([_digest(data.regions), data.digest])
    given = {"classes": card.codes, "steps": steps, "seed": hyperparameters.seed, "pixels": pixels, "data": digest}
    return card.model_dump(include=named) | given


def _digest(regions: Sequence[TrainingRegion]) -> list[Any]:
    """Return what tells training images apart: where they lie, and the sum of each band."""
    return [
        [region.box.affine[:6], *(np.nansum(values, (1, 2), np.float64).tolist() for values in region.images)]
        for region in regions
    ]
