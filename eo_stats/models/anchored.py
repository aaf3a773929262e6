"""Tree detectors from torchvision, which regress boxes from anchors. DeepForest is one: a RetinaNet."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchvision.models import resnet50
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from eo_stats.models.card import Card
from eo_stats.models.network import Network, imagenet_weights

# The libraries keep 100 or 300 boxes an image, and silently drop the rest of a dense orchard.
NO_CAP = 1_000_000


class _AsGiven(GeneralizedRCNNTransform):
    """Leaves images at their size and values; the card has already set both."""

    def __init__(self) -> None:
        super().__init__(1, 1, [], [])

    def normalize(self, image: torch.Tensor) -> torch.Tensor:
        return image

    def resize(self, image: torch.Tensor, target: Any = None) -> tuple[torch.Tensor, Any]:
        return image, target

    def batch_images(self, images: list[torch.Tensor], size_divisible: int = 32) -> torch.Tensor:
        return super().batch_images(images, size_divisible).contiguous(memory_format=torch.channels_last)


def _in_float32(_module: nn.Module, _inputs: Any, outputs: Any) -> Any:
    """Cast a layer's outputs up, since bfloat16 cannot tell pixel 600 from pixel 601."""
    if isinstance(outputs, dict):
        return type(outputs)((name, value.float()) for name, value in outputs.items())
    if isinstance(outputs, list | tuple):
        return type(outputs)(_in_float32(_module, _inputs, value) for value in outputs)
    return outputs.float()


class Anchored(Network):
    """A torchvision detector behind the common interface.

    Attributes:
        zoom: How much it enlarges images.
        first_label: The number that it gives the first class.
    """

    zoom, first_label = 1, 1

    def __init__(self, card: Card, detector: Any, heads: list[nn.Module]) -> None:
        super().__init__(card)
        self.detector = detector
        detector.transform = _AsGiven()
        for module in (detector.backbone, *heads):
            module.register_forward_hook(_in_float32)

    def _prepared(self, images: torch.Tensor) -> list[torch.Tensor]:
        centred = self.normalise(images)
        return list(
            centred if self.zoom == 1 else functional.interpolate(centred, scale_factor=self.zoom, mode="bilinear")
        )

    def loss(self, images: torch.Tensor, targets: list[torch.Tensor]) -> torch.Tensor:
        """Return the loss, given each image's trees as rows of left, top, right, bottom and class."""
        wanted = []
        for trees in targets:
            boxes = trees[:, :4].clamp(0, images.shape[-1])
            shown = (boxes[:, 2:] - boxes[:, :2]).prod(1) > 0.4 * (trees[:, 2:4] - trees[:, :2]).prod(1)
            wanted.append({"boxes": boxes[shown] * self.zoom, "labels": trees[shown, 4].long() + self.first_label})
        return torch.stack(list(self.detector(self._prepared(images), wanted).values())).sum()

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Return each image's trees as rows of left, top, right, bottom, class and score."""
        getattr(self.detector, "roi_heads", self.detector).score_thresh = self.card.threshold
        return [
            [torch.column_stack([found["boxes"] / self.zoom, found["labels"] - self.first_label, found["scores"]])]
            for found in self.detector(self._prepared(images))
        ]


def deepforest_backbone(norm: type[nn.Module] = FrozenBatchNorm2d, bands: int = 3) -> BackboneWithFPN:
    """Return the backbone of DeepForest's RetinaNet, without the download that its own class asks for."""
    body = resnet50(norm_layer=norm)
    body.conv1 = nn.Conv2d(bands, 64, 7, 2, 3, bias=False)
    stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
    return BackboneWithFPN(body, stages, [512, 1024, 2048], 256, extra_blocks=LastLevelP6P7(256, 256))


class DeepForest(Anchored):
    """DeepForest's network, which sees images at twice their size, as its `predict_tile` does."""

    zoom, first_label = 2, 0
    size, halo, chip, batch, learning_rate = 768, 64, 128, 2, 1e-4

    def __init__(self, card: Card, pretrained: bool) -> None:
        detector = RetinaNet(
            deepforest_backbone(bands=len(card.bands)),
            len(card.classes),
            nms_thresh=0.05,
            detections_per_img=NO_CAP,
            topk_candidates=NO_CAP,
        )
        super().__init__(card, detector, [detector.head])
        if pretrained:
            detector.backbone.body.load_state_dict(imagenet_weights(card.encoder, card), strict=False)
        for name in ("conv1", "layer1"):  # as in DeepForest, the first stages stay as they are
            detector.backbone.body[name].requires_grad_(False)
