"""From labelled ground to a version in the registry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
import torch

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.store import fingerprint
from eo_stats.models import architectures, figures, transfer
from eo_stats.models.card import NO_PRETRAINING, Card, Task, Version, metric_names
from eo_stats.models.grounds import Ground, cut, statistics
from eo_stats.models.images import Image
from eo_stats.models.land_cover_data import Block, LandCoverData
from eo_stats.models.land_cover_lesson import LandCoverLesson, class_iou, scores_of
from eo_stats.models.network import Network
from eo_stats.models.registry import Registry, check_name
from eo_stats.models.segmenters import COARSE, Segmenter
from eo_stats.models.trainer import train
from eo_stats.models.tree_training import TreeData

# By default each pixel is seen about this many times, within the architecture's limit.
_PASSES, _FEWEST_STEPS = 150, 300
# A fine-tuning takes this share of the steps, and of the learning rate.
_FINE_TUNING = 0.3


@dataclass(frozen=True)
class Base:
    """A trained model to start from."""

    label: str
    network: Network
    run_id: str = ""


@dataclass(frozen=True)
class Choices:
    """What a user may choose about a training; None leaves it to the architecture, or to the base."""

    architecture: str | None = None
    encoder: str | None = None
    steps: int | None = None
    seed: int = 0
    base: Base | None = None

    @classmethod
    def checked(cls, registry: Registry, name: str, task: Task, base: str | None = None, **chosen: Any) -> "Choices":
        """Refuse a wrong choice before any image is read, and load the model that `base` names."""
        check_name(name)
        architecture = architectures.choose(task, chosen.get("architecture"))[0]
        if base is None:
            return cls(**chosen)
        version = registry.resolve(base)
        network = registry.load(version)
        card = network.card
        if card.task != task or not network.learns_by_gradient:
            raise ModelError(
                f"{version.label} ({card.architecture}) cannot be fine-tuned for this. Name another model."
            )
        if (chosen.get("architecture") and architecture != card.architecture) or chosen.get("encoder"):
            raise ModelError(f"A fine-tuning keeps the architecture and the encoder of {version.label}. Omit both.")
        return cls(**chosen, base=Base(version.label, network, version.run_id))

    @property
    def base_card(self) -> Card | None:
        """The description of the base, if there is one."""
        return self.base.network.card if self.base else None


def resolution_of(image: Image) -> float | None:
    """Return the ground size of an image's pixels, without its projection's scale error."""
    return image.pixel_metres and float(f"{math.sqrt(math.prod(image.pixel_metres)):.2g}")


def train_land_cover(
    registry: Registry,
    name: str,
    data: LandCoverData,
    image: Image,
    choices: Choices,
    nomenclature: Nomenclature | None,
) -> Version:
    """Train a land-cover model and register it.

    Args:
        registry: Where the run and the model go.
        name: The model's registered name.
        data: The labelled ground.
        image: One of its images, for the bands and the resolution.
        choices: The architecture and the length of training.
        nomenclature: The classes of the labels, if they are known.
    """
    fields = {"reserve": data.reserve.tolist(), "avoided": data.avoided.tolist()}
    if nomenclature:
        fields |= {"nomenclature": nomenclature.name, "legend": nomenclature.classes}
    network = _network("land_cover", [str(value) for value in data.classes], data, image, choices, fields)
    assert isinstance(network, Segmenter)
    card, teaching = network.card, LandCoverLesson(data, network, choices.seed)
    given = _parameters(card, data, int(data.totals.sum()), teaching.pixels_per_step, choices)
    with registry.run(name, fingerprint(given)) as run:
        run.describe(given)
        before = {f"{key}_before": value for key, value in scores_of(teaching.confusion()).items()} if card.base else {}
        train(network, teaching.lesson(), given["steps"], choices.seed, run, _FINE_TUNING if card.base else 1)
        temperature, confusion = teaching.calibrate(), teaching.confusion()
        by_class = dict(zip(metric_names("iou", card.codes), class_iou(confusion), strict=True))
        run.log({key: float(value) for key, value in by_class.items() if not np.isnan(value)})
        run.log_json("confusion.json", {"classes": card.codes, "rows_true_columns_predicted": confusion.tolist()})
        examples = [_example(teaching, block) for block in data.validation[: figures.MOST]]
        if examples:
            run.log_figure("confusion.png", figures.confusion_figure(confusion, card))
            run.log_figure("examples.png", figures.maps_figure(examples, card))
        network.card = card.model_copy(update={"temperature": temperature, "scores": before | scores_of(confusion)})
        return run.register(network)


def _example(teaching: LandCoverLesson, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a validation block's bands, its class numbers and the predicted ones."""
    height, width = block.labels.shape
    values = cut(teaching.data.grounds[block.ground].values, block.col, block.row, width, height, np.nan)
    return values, block.labels, teaching.logits_of(block).sum(0).argmax(-1)


def train_trees(
    registry: Registry, name: str, data: TreeData, image: Image, choices: Choices, fields: dict[str, Any]
) -> Version:
    """Train a tree detector and register it. See `train_land_cover`; `fields` are the card's, such as `resolution`."""
    network = _network("trees", data.classes, data, image, choices, fields)
    card = network.card
    given = _parameters(card, data, data.pixels, network.batch * network.chip**2, choices)
    with registry.run(name, fingerprint(given)) as run:
        run.describe(given)
        train(network, data.lesson(network), given["steps"], choices.seed, run, _FINE_TUNING if card.base else 1)
        found = data.detections(network)
        scores = data.scores(found)
        threshold = scores.pop("threshold", card.threshold)
        pairs = list(zip(data.validation, found, strict=True))[: figures.MOST // 2]
        if examples := [(own.ground.values, own.trees, trees[trees[:, 5] >= threshold]) for own, trees in pairs]:
            run.log_figure("examples.png", figures.trees_figure(examples, card))
        network.card = card.model_copy(update={"threshold": threshold, "scores": scores})
        return run.register(network)


def _network(
    task: Task,
    classes: list[str],
    data: LandCoverData | TreeData,
    image: Image,
    choices: Choices,
    fields: dict[str, Any],
) -> Network:
    """Return the network to train, with its starting weights."""
    name, architecture = architectures.choose(task, choices.architecture or ("temporal" if image.dates > 1 else None))
    mean, std = statistics(data.grounds, image.dates)
    encoder = NO_PRETRAINING if architecture.encoder == NO_PRETRAINING else choices.encoder or architecture.encoder
    context = {"context": 2} if name == "unet" and (resolution_of(image) or 0) >= COARSE else {}
    described = {
        "task": task,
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
    card, base = Card.model_validate(described | fields), choices.base
    if name == "temporal" and card.dates == 1:
        raise ModelError(
            f"{image.name} has one date, and a temporal network needs a series. Name the bands like "
            f"{card.bands[0]}_2024-06, or in a workspace set land_use.series = true."
        )
    torch.manual_seed(choices.seed)
    progress.doing(f"Preparing {name if base is None else base.label}")
    if base is None:
        return architectures.build(card, pretrained=True)
    sources = transfer.band_sources(card, base.network.card, base.label)
    kept = base.network.card.model_dump(include={"architecture", "encoder", "shape", "origin"}) | {"base": base.label}
    network = architectures.build(transfer.with_base_scale(card, base.network.card, sources).model_copy(update=kept))
    transfer.inherit(network, base.network, sources)
    return network


def _parameters(
    card: Card, data: LandCoverData | TreeData, pixels: int, per_step: int, choices: Choices
) -> dict[str, Any]:
    """Return all that decides the outcome of a training."""
    most = architectures.choose(card.task, card.architecture)[1].steps
    usual = min(max(_PASSES * pixels // per_step, _FEWEST_STEPS), most)
    steps = choices.steps or (max(round(usual * _FINE_TUNING), min(usual, 200)) if card.base else usual)
    named = {"architecture", "encoder", "shape", "bands", "dates", "resolution", "base", "origin"}
    digest = fingerprint([_digest(data.grounds), data.digest])
    given = {"classes": card.codes, "steps": steps, "seed": choices.seed, "pixels": pixels, "data": digest}
    return card.model_dump(include=named) | given


def _digest(grounds: Sequence[Ground]) -> list[Any]:
    """Return what tells training images apart: where they lie, and the sum of each band."""
    return [[ground.box.affine[:6], np.nansum(ground.values, (1, 2), np.float64).tolist()] for ground in grounds]
