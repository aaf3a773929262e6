"""From labelled ground to a version in the registry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
import torch

from eo_stats.core import progress
from eo_stats.core.store import fingerprint
from eo_stats.models import architectures
from eo_stats.models.card import Card, Task
from eo_stats.models.grounds import Ground, statistics
from eo_stats.models.images import Image
from eo_stats.models.land_cover_training import LandCoverData, class_iou, scores_of
from eo_stats.models.registry import Registry, Version
from eo_stats.models.trainer import train
from eo_stats.models.tree_training import TreeData

# By default each pixel is seen about this many times, within the architecture's limit.
_PASSES, _FEWEST_STEPS = 150, 300


@dataclass(frozen=True)
class Choices:
    """What a user may choose about a training; None leaves it to the architecture."""

    architecture: str | None = None
    encoder: str | None = None
    steps: int | None = None
    seed: int = 0


def resolution_of(image: Image) -> float | None:
    """Return the ground size of an image's pixels, without its projection's scale error."""
    return image.pixel_metres and float(f"{math.sqrt(math.prod(image.pixel_metres)):.2g}")


def train_land_cover(
    registry: Registry, name: str, data: LandCoverData, image: Image, choices: Choices, nomenclature: str | None
) -> Version:
    """Train a land-cover model and register it.

    Args:
        registry: Where the run and the model go.
        name: The model's registered name.
        data: The labelled ground.
        image: One of its images, for the bands and the resolution.
        choices: The architecture and the length of training.
        nomenclature: The name of the labels' legend, if it is known.
    """
    fields = {"nomenclature": nomenclature, "reserve": data.reserve.tolist(), "avoided": data.avoided.tolist()}
    card = _card("land_cover", [str(value) for value in data.classes], data, image, choices, fields)
    with registry.run(name) as run:
        network = _fit(card, data, data.labelled_pixels, choices, run)
        confusion = data.confusion(network)
        by_class = {f"iou_{code}": iou for code, iou in zip(card.classes, class_iou(confusion), strict=True)}
        run.log({key: float(value) for key, value in by_class.items() if not np.isnan(value)})
        run.log_json("confusion.json", {"classes": card.classes, "rows_true_columns_predicted": confusion.tolist()})
        network.card = card.model_copy(
            update={"temperature": data.temperature(network), "scores": scores_of(confusion)}
        )
        return run.register(network)


def train_trees(
    registry: Registry, name: str, data: TreeData, image: Image, choices: Choices, resolution: float | None
) -> Version:
    """Train a tree detector and register it. See `train_land_cover`; `resolution` is that of the data."""
    card = _card("trees", data.classes, data, image, choices, {"resolution": resolution})
    with registry.run(name) as run:
        network = _fit(card, data, data.pixels, choices, run)
        scores = data.scores(network)
        network.card = card.model_copy(update={"threshold": scores.pop("threshold", card.threshold), "scores": scores})
        return run.register(network)


def _card(
    task: Task,
    classes: list[str],
    data: LandCoverData | TreeData,
    image: Image,
    choices: Choices,
    fields: dict[str, Any],
) -> Card:
    name, architecture = architectures.choose(task, choices.architecture)
    mean, std = statistics(data.grounds)
    described = {
        "task": task,
        "architecture": name,
        "encoder": choices.encoder or architecture.encoder,
        "bands": list(image.bands),
        "eight_bit": image.eight_bit,
        "mean": mean,
        "std": std,
        "resolution": resolution_of(image),
        "classes": classes,
        "footprint": None if data.footprint.is_empty else shapely.to_wkt(data.footprint, rounding_precision=8),
    }
    return Card.model_validate(described | fields)


def _fit(card: Card, data: LandCoverData | TreeData, pixels: int, choices: Choices, run: Any) -> Any:
    torch.manual_seed(choices.seed)
    progress.doing(f"Preparing {card.architecture}")
    network = architectures.build(card, pretrained=True)
    most = architectures.choose(card.task, card.architecture)[1].steps
    steps = choices.steps or min(max(_PASSES * pixels // (network.batch * network.chip**2), _FEWEST_STEPS), most)
    described = card.model_dump(include={"architecture", "encoder", "bands", "resolution", "classes"})
    run.describe({**described, "steps": steps, "seed": choices.seed, "pixels": pixels, "data": _digest(data.grounds)})
    train(network, data.lesson(network), steps, choices.seed, run.log)
    return network


def _digest(grounds: Sequence[Ground]) -> str:
    """Return a fingerprint of the training images: where they lie, and the sum of each band."""
    sums = [np.nansum(ground.values, axis=(1, 2), dtype=np.float64).tolist() for ground in grounds]
    return fingerprint([[ground.box.affine[:6] for ground in grounds], sums])
