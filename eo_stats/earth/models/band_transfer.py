"""Starting a network from a trained one that may have other bands and classes."""

import numpy as np
import torch

from eo_stats.core.errors import ModelError, listing
from eo_stats.core.text import code_key
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork

# Sensors name their one infrared band either way.
_ALIKE = {"nir": "nir08", "nir08": "nir"}


def band_sources(card: ImageCard, base: ImageCard, owner: str) -> list[int | None]:
    """Return, for each band of a card, the number of the base's band that it stands for."""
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
    """Keep the base's normalisation of the bands that are on its scale, so that its weights mean the same."""
    mean = list(card.mean)
    std = list(card.std)
    for index, source in enumerate(sources):
        if source is not None and card.eight_bit == base.eight_bit:
            own = np.hypot(mean[index], std[index])
            theirs = np.hypot(base.mean[source], base.std[source])
            if 1 / 3 < own / theirs < 3:
                mean[index] = base.mean[source]
                std[index] = base.std[source]
    return card.model_copy(update={"mean": mean, "std": std})


def inherit(network: ImageNetwork, base: ImageNetwork, sources: list[int | None]) -> None:
    """Copy a base's weights. A new band starts without effect, and a new class as unlikely."""
    card = network.card
    known = [code_key(code) for code in base.card.codes]
    own = network.state_dict()
    fresh = {layer: layer.get_parameter("weight").detach().clone() for layer in network.outputs()}
    alike = {name: value for name, value in base.state_dict().items() if value.shape == own[name].shape}
    network.load_state_dict(alike, strict=False)
    # One class is the same class, whatever its name.
    pairs = [(index, known.index(name)) for index, name in enumerate(map(code_key, card.codes)) if name in known]
    pairs = [(0, 0)] if len(known) == len(card.classes) == 1 else pairs
    with torch.no_grad():
        for layer, old in zip(network.inputs(), base.inputs(), strict=True):
            filters = old.get_parameter("weight").unflatten(1, (-1, len(base.card.bands)))
            picked = [filters[:, :, source or 0] * (source is not None) for source in sources]
            layer.get_parameter("weight").copy_(torch.stack(picked, 2).flatten(1, 2))
        for layer, old in zip(network.outputs(), base.outputs(), strict=True):
            weight = layer.get_parameter("weight")
            bias = layer.get_parameter("bias")
            shared = len(bias) - len(card.classes)
            weight.copy_(0.1 * fresh[layer])
            bias.fill_(-4)
            for new, source in [*((row, row) for row in range(shared)), *((shared + a, shared + b) for a, b in pairs)]:
                weight[new] = old.get_parameter("weight")[source]
                bias[new] = old.get_parameter("bias")[source]
