"""Building a card's network, saving it and loading it."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from eo_stats.core.errors import ModelError
from eo_stats.ml.card import CARD_FILE, FORMAT, NO_PRETRAINING, OLDEST_FORMAT, WEIGHTS_FILE, Card
from eo_stats.ml.task import task_named

if TYPE_CHECKING:
    from eo_stats.ml.network import Network


def parse_card(text: bytes, owner: str) -> Card:
    """Read a card's JSON as its task describes it. `owner` names the model in messages."""
    record = json.loads(text)
    if record["format"] > FORMAT:
        raise ModelError(f"{owner} was trained by a later eo-stats. Upgrade this one.")
    if record["format"] < OLDEST_FORMAT:
        raise ModelError(f"{owner} was trained by an eo-stats that was never released. Train it again.")
    return task_named(record["task"]).card_class.model_validate(record | {"format": FORMAT})


def load_card(folder: Path) -> Card:
    """Read the card in a model's folder."""
    return parse_card((folder / CARD_FILE).read_bytes(), str(folder))


def build(card: Card, *, pretrained: bool = False) -> Network:
    """Return a card's network: with ImageNet's weights if asked and it has an encoder, else with random ones."""
    kind = resolve_name(task_named(card.task).architecture(card.architecture)[1].network)
    return kind(card, pretrained and card.encoder != NO_PRETRAINING)


def save(network: Network, folder: Path) -> None:
    """Write a network's card and weights into a folder. Neither can hold code."""
    from safetensors.torch import save_file

    (folder / CARD_FILE).write_text(network.card.model_dump_json(), encoding="utf-8")
    save_file({name: value.cpu().contiguous() for name, value in network.state_dict().items()}, folder / WEIGHTS_FILE)


def restore(card: Card, weights: bytes) -> Network:
    """Return the network that `save` wrote, from its card and the bytes of its safetensors file."""
    from safetensors.torch import load

    network = build(card)
    network.load_state_dict(load(weights))
    return network.eval()


def load(folder: Path) -> Network:
    """Return the network in a folder."""
    return restore(load_card(folder), (folder / WEIGHTS_FILE).read_bytes())
