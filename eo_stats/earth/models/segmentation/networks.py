"""Networks that give each pixel a class.

They replace layers inside smp's and torchvision's modules, whose names stored weights carry. pyproject.toml caps the
releases of both, and timm's, because of this.
"""

import math
from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision.models.segmentation.deeplabv3 import ASPP
from torchvision.models.segmentation.fcn import FCNHead
from torchvision.models.segmentation.lraspp import LRASPPHead

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork, backbone_name, imagenet_weights, layer

#: The label of a pixel that the loss ignores.
IGNORE = 255


class Segmenter(ImageNetwork):
    """`forward` turns (images, dates x bands, rows, columns) into logits of (images, classes, rows, columns).

    Attributes:
        class_weights: (classes,): how much an error on each class costs in training.
        smoothing: Over how many pixels on each side the class probabilities are averaged.
        probabilities: Whether `predict` gives the probability of every class.
    """

    chip = 96
    class_weights: torch.Tensor | None = None
    smoothing = 0
    probabilities = True

    def set_post_processing(self, smoothing: int, *, probabilities: bool = True) -> None:
        """Set `smoothing` and `probabilities`, and widen the halo to cover the smoothing."""
        self.smoothing = smoothing
        self.probabilities = probabilities
        self.halo = max(self.halo, math.ceil(smoothing / 32) * 32)

    def members(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Return the logits of each ensemble member, which has a loss of its own. They add up to the network's."""
        return [self(images)]

    def loss(self, images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the mean cross-entropy, given class indices of (images, rows, columns) with `IGNORE` if unlabelled."""
        weights = None if self.class_weights is None else self.class_weights.to(images.device)
        losses = [
            functional.cross_entropy(_planes(logits), targets.long(), weights, ignore_index=IGNORE, reduction="sum")
            for logits in self.members(images)
        ]
        return torch.stack(losses).sum() / (targets != IGNORE).sum().clamp(min=1)

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Classify (images, dates x bands, rows, columns), which hold NaN where there is no data.

        Returns:
            For each image, three arrays of uint8: the index of the likeliest class, as (rows, columns); its
            probability in %, likewise; and the class probabilities in %, as (classes, rows, columns). The last has
            no class unless `probabilities` is set.
        """
        logits = _planes(self(images))
        # The softmax before its division: the likeliest class is at 1.
        unnormalised = logits.sub_(logits.amax(1, keepdim=True)).div_(self.card.temperature).exp_()
        if self.smoothing:
            unnormalised *= ~images[:, :1].isnan() / unnormalised.sum(1, keepdim=True)
            side = 2 * self.smoothing + 1
            for kernel, padding in (((side, 1), (self.smoothing, 0)), ((1, side), (0, self.smoothing))):
                unnormalised = functional.avg_pool2d(unnormalised, kernel, 1, padding)
            unnormalised /= unnormalised.clamp_(min=1e-20).amax(1, keepdim=True)
        ranks = torch.arange(unnormalised.shape[1], dtype=torch.uint8, device=unnormalised.device).view(-1, 1, 1)
        best = ((unnormalised == 1).view(torch.uint8) * ranks).amax(1)
        confidence = 100 / unnormalised.sum(1, keepdim=True)
        percent = unnormalised[:, : None if self.probabilities else 0].mul_(confidence).round_().to(torch.uint8)
        return [list(parts) for parts in zip(best, confidence[:, 0].round_().to(torch.uint8), percent, strict=True)]


def _planes(logits: torch.Tensor) -> torch.Tensor:
    """Softmax and argmax across a few interleaved classes are far slower than across whole planes."""
    return logits.to(torch.float32, memory_format=torch.contiguous_format)


class UNet(Segmenter):
    """A U-Net on an ImageNet encoder, and beside it a small network at full size.

    The encoder halves the image at once, and would lose roads and hedges one pixel wide. With a `context`, the small
    network sees that many pixels around, has its own loss, and validation decides how much of each is taken: on a
    few satellite images, it does better than the U-Net.
    """

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        import segmentation_models_pytorch as smp

        super().__init__(card)
        bands = len(card.bands) * card.dates
        classes = len(card.classes)
        self._context = card.shape.get("context", 0)
        self.unet = smp.Unet(
            f"tu-{backbone_name(card)}",
            encoder_depth=card.shape["depth"],
            encoder_weights=None,
            in_channels=bands,
            classes=classes,
            decoder_channels=(96, 48, 32, 32),
        )
        # The last block works at full size with nothing from the encoder: a third of the time, for no detail.
        del self.unet.decoder.blocks[-1]
        around = [layer(32, 32, 3) for _ in range(self._context)]
        self.pixel = nn.Sequential(nn.Conv2d(bands, 32, 1), nn.ReLU(inplace=True), *around, nn.Conv2d(32, classes, 1))
        if pretrained:
            self.unet.encoder.model.load_state_dict(imagenet_weights(card.encoder, card), strict=False)

    def _both(self, images: torch.Tensor) -> list[torch.Tensor]:
        centred = self.normalise(images)
        return [functional.interpolate(self.unet(centred), scale_factor=2, mode="bilinear"), self.pixel(centred)]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits."""
        return torch.add(*self._both(images))

    def members(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Return the logits of each ensemble member."""
        return self._both(images) if self._context else [self(images)]

    def inputs(self) -> list[nn.Module]:
        """Return the layers that read the bands."""
        return [*super().inputs(), self.pixel[0]]

    def outputs(self) -> list[nn.Module]:
        """Return the last layer of each part."""
        return [self.unet.segmentation_head[0], self.pixel[-1]]


class _Headed(Segmenter):
    """One of torchvision's heads, on an encoder's maps at a quarter and a sixteenth of the image's size."""

    halo = 128
    head: Any

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card)
        encoder: Any = timm.create_model(
            backbone_name(card), features_only=True, out_indices=(1, 3), in_chans=len(card.bands) * card.dates
        )
        if pretrained:
            encoder.load_state_dict(imagenet_weights(card.encoder, card), strict=False)
        self.encoder = encoder
        self._widths = encoder.feature_info.channels()

    def _logits(self, fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return self.head(coarse)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits."""
        logits = self._logits(*self.encoder(self.normalise(images)))
        return functional.interpolate(logits, images.shape[2:], mode="bilinear")

    def outputs(self) -> list[nn.Module]:
        """Return the last layer."""
        return [self.head[-1]]


def _nearby_mean() -> nn.Module:
    """Stands for the mean of the whole image, which would make a pixel's class depend on its window."""
    return nn.AvgPool2d(7, 1, 3, count_include_pad=False)


class FCN(_Headed):
    """Long, Shelhamer and Darrell's fully convolutional network."""

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card, pretrained)
        self.head = FCNHead(self._widths[1], len(card.classes))


class DeepLabV3(_Headed):
    """Chen et al.'s pyramid of dilated convolutions, with rates that suit small training chips."""

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card, pretrained)
        pyramid = ASPP(self._widths[1], (1, 2, 3), 128)
        pyramid.convs[-1][0] = _nearby_mean()
        self.head = nn.Sequential(pyramid, layer(128, 128, 3), nn.Conv2d(128, len(card.classes), 1))


class LRASPP(_Headed):
    """Howard et al.'s light head."""

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card, pretrained)
        self.head = LRASPPHead(*self._widths, len(card.classes), 128)
        self.head.scale[0] = _nearby_mean()

    def _logits(self, fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return self.head({"low": fine, "high": coarse})

    def outputs(self) -> list[nn.Module]:
        """Return the two layers whose sum is the logits."""
        return [self.head.low_classifier, self.head.high_classifier]
