"""The networks by name, and their saving and loading."""

import importlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.errors import ModelError, suggest
from eo_stats.models.card import CARD_FILE, NO_PRETRAINING, WEIGHTS_FILE, Card, Task

if TYPE_CHECKING:
    from eo_stats.models.network import Network

_RESNET_18, _RESNET_50 = "resnet18.a1_in1k", "resnet50.a1_in1k"


@dataclass(frozen=True)
class Architecture:
    """Where a network's class is, its default encoder, the most steps that it trains by default, and its sizes."""

    module: str
    kind: str
    encoder: str
    steps: int
    shape: dict[str, int] = field(default_factory=dict)


#: The first of each task is its default. The steps take at most ten minutes on 2 cores without bfloat16.
ARCHITECTURES: dict[Task, dict[str, Architecture]] = {
    "land_cover": {
        "unet": Architecture("segmenters", "UNet", _RESNET_18, 1200, {"depth": 4}),
        "deeplabv3": Architecture("segmenters", "DeepLabV3", _RESNET_18, 1600),
        "fcn": Architecture("segmenters", "FCN", _RESNET_18, 1600),
        "lraspp": Architecture("segmenters", "LRASPP", _RESNET_18, 1600),
        "temporal": Architecture("temporal", "Temporal", NO_PRETRAINING, 2000, {"members": 3}),
        "random-forest": Architecture("forest", "Forest", NO_PRETRAINING, 1),
    },
    "trees": {
        "compact": Architecture("compact", "Compact", _RESNET_18, 2200, {"blocks": 1, "blank": 4}),
        "deepforest": Architecture("anchored", "DeepForest", _RESNET_50, 380),
        "faster-rcnn": Architecture("anchored", "FasterRCNN", _RESNET_18, 1000),
        "ssd": Architecture("anchored", "SSD", _RESNET_18, 1200),
    },
}


def choose(task: Task, name: str | None) -> tuple[str, Architecture]:
    """Return an architecture and its name; by default, the task's first."""
    known = ARCHITECTURES[task]
    spelt = re.sub(r"[\W_]", "", (name or next(iter(known))).lower())
    key = next((key for key in known if key.replace("-", "") == spelt), None)
    if key is None:
        raise ModelError(f"There is no architecture '{name}'. {suggest(spelt, known)}")
    return key, known[key]


def build(card: Card, *, pretrained: bool = False) -> "Network":
    """Return a card's network: with ImageNet's weights if asked and it has an encoder, else with random ones."""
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
