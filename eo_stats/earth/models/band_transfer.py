"""Transfer learning from a base model that may have other bands and classes."""

import numpy as np
import torch

from eo_stats.core.errors import ModelError, listing
from eo_stats.core.text import code_key
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork

# Sensors name their one infrared band either way.
_ALIKE = {"nir": "nir08", "nir08": "nir"}


def band_sources(card: ImageCard, base: ImageCard, owner: str) -> list[int | None]:
    """Match the bands of a new model to those of its base model: by name, or by position if unnamed.

    Args:
        card: The new model's.
        base: The base model's.
        owner: The base model's name, for messages.

    Returns:
        For each band of `card`, its index among the base's bands; None if the base lacks it.

    Raises:
        ModelError: If no band matches, or the numbers of dates differ.
    """
    if any(all(name.startswith("band") for name in side.bands) for side in (card, base)):
        sources = [index if index < len(base.bands) else None for index in range(len(card.bands))]
    else:
        names = [
            band if band in base.bands or _ALIKE.get(band) in card.bands else _ALIKE.get(band) for band in card.bands
        ]
        sources = [base.bands.index(name) if name in base.bands else None for name in names]
    if all(source is None for source in sources):
        raise ModelError(
            f"The images have the bands {listing(card.bands)}, and {owner} none of them: it has "
            f"{listing(base.bands)}. Name the bands alike, or train without --from."
        )
    if card.dates != base.dates:
        raise ModelError(f"The images have {card.dates} dates, and {owner} {base.dates}. Train without --from.")
    return sources


def with_base_scale(card: ImageCard, base: ImageCard, sources: list[int | None]) -> ImageCard:
    """Return a card with the base model's mean and standard deviation, for the bands that are on its scale.

    The inherited weights then keep their meaning. `sources` is the result of `band_sources`.
    """
    mean = list(card.mean)
    std = list(card.std)
    for index, source in enumerate(sources):
        if source is not None and card.eight_bit == base.eight_bit:
            magnitude = np.hypot(mean[index], std[index])
            base_magnitude = np.hypot(base.mean[source], base.std[source])
            if 1 / 3 < magnitude / base_magnitude < 3:
                mean[index] = base.mean[source]
                std[index] = base.std[source]
    return card.model_copy(update={"mean": mean, "std": std})


def inherit(network: ImageNetwork, base: ImageNetwork, sources: list[int | None]) -> None:
    """Copy a base model's weights into a network. A new band starts without effect, and a new class as unlikely.

    `sources` is the result of `band_sources`.
    """
    card = network.card
    base_codes = [code_key(code) for code in base.card.codes]
    state = network.state_dict()
    initial_weights = {layer: layer.get_parameter("weight").detach().clone() for layer in network.outputs()}
    same_shape = {name: value for name, value in base.state_dict().items() if value.shape == state[name].shape}
    network.load_state_dict(same_shape, strict=False)
    # If both models have a single class, it is the same class, whatever its name.
    pairs = [
        (index, base_codes.index(name)) for index, name in enumerate(map(code_key, card.codes)) if name in base_codes
    ]
    pairs = [(0, 0)] if len(base_codes) == len(card.classes) == 1 else pairs
    with torch.no_grad():
        for layer, base_layer in zip(network.inputs(), base.inputs(), strict=True):
            filters = base_layer.get_parameter("weight").unflatten(1, (-1, len(base.card.bands)))
            picked = [filters[:, :, source or 0] * (source is not None) for source in sources]
            layer.get_parameter("weight").copy_(torch.stack(picked, 2).flatten(1, 2))
        for layer, base_layer in zip(network.outputs(), base.outputs(), strict=True):
            weight = layer.get_parameter("weight")
            bias = layer.get_parameter("bias")
            shared = len(bias) - len(card.classes)
            weight.copy_(0.1 * initial_weights[layer])
            bias.fill_(-4)
            for new, source in [*((row, row) for row in range(shared)), *((shared + a, shared + b) for a, b in pairs)]:
                weight[new] = base_layer.get_parameter("weight")[source]
                bias[new] = base_layer.get_parameter("bias")[source]
