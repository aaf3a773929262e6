"""The networks by name, and their saving and loading."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.errors import ModelError, suggest
from eo_stats.models.card import CARD_FILE, WEIGHTS_FILE, Card, Task

if TYPE_CHECKING:
    from eo_stats.models.network import Network

_RESNET_18, _RESNET_50 = "resnet18.a1_in1k", "resnet50.a1_in1k"


@dataclass(frozen=True)
class Architecture:
    """Where a network's class is, its default encoder, and the most steps that it trains by default."""

    module: str
    kind: str
    encoder: str
    steps: int


#: The first of each task is its default.
ARCHITECTURES: dict[Task, dict[str, Architecture]] = {
    "land_cover": {"unet": Architecture("segmenters", "UNet", _RESNET_18, 1600)},
    "trees": {
        "compact": Architecture("compact", "Compact", _RESNET_18, 3000),
        "deepforest": Architecture("anchored", "DeepForest", _RESNET_50, 1000),
    },
}


def choose(task: Task, name: str | None) -> tuple[str, Architecture]:
    """Return an architecture and its name; by default, the task's first."""
    known = ARCHITECTURES[task]
    key = (name or next(iter(known))).lower().replace("_", "-")
    if key not in known:
        raise ModelError(f"There is no architecture '{name}'. {suggest(key, known)}")
    return key, known[key]


def build(card: Card, *, pretrained: bool = False) -> "Network":
    """Return a card's network: with ImageNet's weights if asked and it has an encoder, else with random ones."""
    from eo_stats.models.network import NO_PRETRAINING

    _, architecture = choose(card.task, card.architecture)
    kind = getattr(importlib.import_module(f"eo_stats.models.{architecture.module}"), architecture.kind)
    return kind(card, pretrained and card.encoder != NO_PRETRAINING)


def save(network: "Network", folder: Path) -> None:
    """Write a network's card and weights into a folder. Neither can hold code."""
    from safetensors.torch import save_file

    (folder / CARD_FILE).write_text(network.card.model_dump_json(), encoding="utf-8")
    save_file({name: value.cpu().contiguous() for name, value in network.state_dict().items()}, folder / WEIGHTS_FILE)


def restore(card: Card, weights: bytes) -> "Network":
    """Return the network that `save` wrote."""
    from safetensors.torch import load

    network = build(card)
    network.load_state_dict(load(weights))
    return network.eval()


def load(folder: Path) -> "Network":
    """Return the network in a folder."""
    return restore(Card.load(folder), (folder / WEIGHTS_FILE).read_bytes())
