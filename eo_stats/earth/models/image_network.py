"""What every network of images offers the trainer and the sliding-window inference."""

import timm
import torch
from torch import nn

from eo_stats.core.errors import ModelError, first_cause
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.ml.card import NO_PRETRAINING
from eo_stats.ml.network import Network


class ImageNetwork(Network):
    """A network with its card's normalisation.

    Attributes:
        size: The side of an inference window's core, in pixels.
        halo: The context on each side of it.
        chip: The side of a training chip.
        per_pixel: Whether it looks at each pixel alone. A batch is then that many pixels.
    """

    size = 1024
    halo = 64
    chip = 128
    per_pixel = False
    card: ImageCard
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, card: ImageCard) -> None:
        super().__init__(card)
        for name, values in (("mean", card.mean), ("std", card.std)):
            self.register_buffer(name, torch.tensor(values * card.dates).view(1, -1, 1, 1), persistent=False)

    def normalise(self, images: torch.Tensor) -> torch.Tensor:
        """Standardise (images, dates x bands, rows, columns). NaN becomes the card's `blank`, by default 0."""
        centred = torch.empty_like(images, memory_format=torch.channels_last)
        torch.addcmul(-self.mean / self.std, images, 1 / self.std, out=centred)
        return centred.nan_to_num_(self.card.shape.get("blank", 0), 0, 0)

    def inputs(self) -> list[nn.Module]:
        """Return the layers that read the bands."""
        return [next(module for module in self.modules() if isinstance(module, nn.Conv2d))]

    def outputs(self) -> list[nn.Module]:
        """Return the layers whose last outputs are one for each class."""
        return []


def imagenet_weights(encoder: str, card: ImageCard) -> dict[str, torch.Tensor]:
    """Return the state dict of one of timm's ImageNet networks, with its first layer adapted to a card's bands."""
    try:
        weights = timm.create_model(encoder, pretrained=True).state_dict()
    except Exception as error:  # the hub's client raises many kinds
        raise ModelError(
            f"The ImageNet weights '{encoder}' could not be fetched from huggingface.co: {first_cause(error)}. "
            f"Fill the cache that HF_HOME names from a connected machine, or use the encoder '{NO_PRETRAINING}'."
        ) from None
    name, first = next(iter(weights.items()))
    colours = {"red": 0, "green": 1, "blue": 2}
    if not colours.keys() <= set(card.bands):
        colours = {band: index % 3 for index, band in enumerate(card.bands)}
    # Colour bands keep their own filters; the others start as a faint grey.
    filters = [first[:, colours[band]] if band in colours else first.mean(1) / 2 for band in card.bands]
    weights[name] = torch.stack(filters * card.dates, 1) * min(1, 3 / len(colours)) / card.dates
    return weights


def backbone_name(card: ImageCard) -> str:
    """Return the timm architecture of a card's encoder."""
    return "resnet18" if card.encoder == NO_PRETRAINING else card.encoder.partition(".")[0]


def layer(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    """Return a convolution, from `inputs` to `outputs` channels, with its batch norm and its ReLU."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
