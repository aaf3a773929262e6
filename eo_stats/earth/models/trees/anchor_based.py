"""Tree detectors from torchvision, which regress boxes from anchors. DeepForest is one: a RetinaNet.

They replace the detectors' own transform and hook their heads, so pyproject.toml caps torchvision's release.
"""

from collections import OrderedDict
from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import detection, resnet50
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork, backbone_name, imagenet_weights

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


class AnchorBasedDetector(ImageNetwork):
    """A torchvision detector behind the common interface.

    Attributes:
        zoom: How much it enlarges images.
        first_label: The number that it gives the first class.
    """

    zoom = 1
    first_label = 1

    def __init__(self, card: ImageCard, detector: Any, heads: list[nn.Module]) -> None:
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
        """Return the loss, given each image's trees as rows of left, top, right, bottom (in pixels) and class."""
        ground_truth = []
        for trees in targets:
            boxes = trees[:, :4].clamp(0, images.shape[-1])
            visible = (boxes[:, 2:] - boxes[:, :2]).prod(1) > 0.4 * (trees[:, 2:4] - trees[:, :2]).prod(1)
            ground_truth.append(
                {"boxes": boxes[visible] * self.zoom, "labels": trees[visible, 4].long() + self.first_label}
            )
        return torch.stack(list(self.detector(self._prepared(images), ground_truth).values())).sum()

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Return each image's trees as rows of left, top, right, bottom (in pixels), class and score."""
        getattr(self.detector, "roi_heads", self.detector).score_thresh = self.card.threshold
        return [
            [torch.column_stack([found["boxes"] / self.zoom, found["labels"] - self.first_label, found["scores"]])]
            for found in self.detector(self._prepared(images))
        ]


def _deepforest_backbone(bands: int) -> BackboneWithFPN:
    """Return the backbone of DeepForest's RetinaNet, for any number of bands. Its own class takes only three."""
    body = resnet50(norm_layer=FrozenBatchNorm2d)
    body.conv1 = nn.Conv2d(bands, 64, 7, 2, 3, bias=False)
    stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
    return BackboneWithFPN(body, stages, [512, 1024, 2048], 256, extra_blocks=LastLevelP6P7(256, 256))


class DeepForest(AnchorBasedDetector):
    """DeepForest's network, which sees images at twice their size, as its `predict_tile` does."""

    zoom = 2
    first_label = 0
    size = 1024
    halo = 48
    chip = 128
    batch = 2
    learning_rate = 1e-4
    validations = 1  # each takes as long as fifty steps

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        detector = detection.RetinaNet(
            _deepforest_backbone(len(card.bands)),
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


class _Pyramid(nn.Module):
    """A feature pyramid of strides 4, 8 and 16 on an ImageNet encoder. Crowns are too small for the usual ones."""

    out_channels = 64

    def __init__(self, card: ImageCard, pretrained: bool, levels: tuple[int, ...]) -> None:
        super().__init__()
        body: Any = timm.create_model(
            backbone_name(card), features_only=True, out_indices=levels, in_chans=len(card.bands)
        )
        if pretrained:
            body.load_state_dict(imagenet_weights(card.encoder, card), strict=False)
        self.body = body
        self.fpn = FeaturePyramidNetwork(body.feature_info.channels(), self.out_channels)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        return self.fpn(OrderedDict((str(level), stage) for level, stage in enumerate(self.body(images))))


def _anchors(*sizes: tuple[int, ...]) -> AnchorGenerator:
    return AnchorGenerator(sizes, ((1.0,),) * len(sizes))


class FasterRCNN(AnchorBasedDetector):
    """Ren et al.'s two stages: proposals, then a second look at each."""

    size = 512
    batch = 6
    learning_rate = 1e-3

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        pyramid = _Pyramid(card, pretrained, (1, 2, 3))
        # A proposal for every square of 8 pixels, which no planting fills.
        proposals = (self.size + 2 * self.halo) ** 2 // 64
        detector = detection.FasterRCNN(
            pyramid,
            rpn_anchor_generator=_anchors((10, 16), (24, 36), (56, 88)),
            rpn_pre_nms_top_n_test=proposals,
            rpn_post_nms_top_n_test=proposals,
            rpn_pre_nms_top_n_train=300,
            rpn_post_nms_top_n_train=150,
            rpn_score_thresh=0.02,
            box_roi_pool=MultiScaleRoIAlign(["0", "1", "2"], 5, 2),
            box_head=detection.faster_rcnn.TwoMLPHead(pyramid.out_channels * 25, 256),
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(256, len(card.classes) + 1),
            box_batch_size_per_image=96,
            box_nms_thresh=0.3,
            box_detections_per_img=NO_CAP,
        )
        super().__init__(card, detector, [detector.rpn.head, detector.roi_heads.box_predictor])


class SSD(AnchorBasedDetector):
    """Liu et al.'s single stage."""

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        pyramid = _Pyramid(card, pretrained, (2, 3))
        anchors = _anchors((12, 18, 26, 36), (48, 64, 88, 120))
        # Anchors are in pixels: SSD's own are shares of the image, and would change with the window.
        head = detection.ssd.SSDHead(
            [pyramid.out_channels] * 2, anchors.num_anchors_per_location(), len(card.classes) + 1
        )
        limits = {"nms_thresh": 0.3, "detections_per_img": NO_CAP, "topk_candidates": NO_CAP}
        detector = detection.ssd.SSD(
            pyramid, anchors, (1, 1), len(card.classes) + 1, head=head, iou_thresh=0.4, **limits
        )
        super().__init__(card, detector, [head])
