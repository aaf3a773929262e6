"""Networks that give each pixel a class."""

import segmentation_models_pytorch as smp
import torch
from torch import nn
from torch.nn import functional

from eo_stats.models.card import Card
from eo_stats.models.network import Network, backbone_name, imagenet_weights

#: The label of a pixel that teaches nothing.
IGNORE = 255


class Segmenter(Network):
    """`forward` gives logits of (images, classes, rows, columns)."""

    def loss(self, images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the cross-entropy over the labelled pixels."""
        logits = self(images).to(torch.float32, memory_format=torch.contiguous_format)
        total = functional.cross_entropy(logits, targets.long(), ignore_index=IGNORE, reduction="sum")
        return total / (targets != IGNORE).sum().clamp(min=1)

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Return each image's likeliest classes, their percent, and every class's percent."""
        # Whole planes at a time: softmax and argmax across a few interleaved classes are far slower.
        logits = self(images).to(torch.float32, memory_format=torch.contiguous_format)
        logits -= logits.amax(1, keepdim=True)
        ranks = torch.arange(logits.shape[1], dtype=torch.uint8, device=logits.device).view(-1, 1, 1)
        best = ((logits == 0).view(torch.uint8) * ranks).amax(1)
        odds = logits.div_(self.card.temperature).exp_()
        confidence = 100 / odds.sum(1, keepdim=True)
        percent = odds.mul_(confidence).round_().to(torch.uint8)
        return [list(parts) for parts in zip(best, confidence[:, 0].round_().to(torch.uint8), percent, strict=True)]


class UNet(Segmenter):
    """A U-Net on an ImageNet encoder.

    The encoder halves the image at once, and would lose roads and hedges one pixel wide. A small
    network on each pixel's own bands adds them back.
    """

    def __init__(self, card: Card, pretrained: bool) -> None:
        super().__init__(card)
        bands, classes = len(card.bands), len(card.classes)
        self.unet = smp.Unet(
            f"tu-{backbone_name(card)}",
            encoder_weights=None,
            in_channels=bands,
            classes=classes,
            decoder_channels=(128, 64, 32, 32, 32),
        )
        # The last block works at full size with nothing from the encoder: a third of the time, for no detail.
        del self.unet.decoder.blocks[-1]
        self.pixel = nn.Sequential(nn.Conv2d(bands, 32, 1), nn.ReLU(inplace=True), nn.Conv2d(32, classes, 1))
        if pretrained:
            self.unet.encoder.model.load_state_dict(imagenet_weights(card.encoder, card), strict=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits."""
        centred = self.normalise(images)
        coarse = functional.interpolate(self.unet(centred), scale_factor=2, mode="bilinear")
        return coarse + self.pixel(centred)
