"""`compact`, a CenterNet-style tree detector: a heat map of centres, with each crown's offset and size."""

import math
from typing import Any

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork, backbone_name, imagenet_weights, layer

CELL = 4
_WIDTH = 48


class CenterNet(ImageNetwork):
    """The first `blocks` of each of the first three stages of a ResNet, merged into a map of cells of 4 x 4 pixels."""

    size = 1408
    halo = 64
    chip = 128
    batch = 16
    learning_rate = 2e-3

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card)
        encoder: Any = timm.create_model(
            backbone_name(card), features_only=True, out_indices=(1, 2, 3), in_chans=len(card.bands)
        )
        self.encoder = encoder
        if pretrained:
            self.encoder.load_state_dict(imagenet_weights(card.encoder, card), strict=False)
        for stage in encoder.children():
            if isinstance(stage, nn.Sequential):
                del stage[card.shape["blocks"] :]
        self.lateral = nn.ModuleList(layer(width, _WIDTH, 1) for width in encoder.feature_info.channels())
        self.merge = nn.ModuleList(layer(_WIDTH, _WIDTH, 3) for _ in range(2))
        # For each cell: whether a tree is centred there, the offset and log size of its box, and its class.
        self.head = nn.Conv2d(_WIDTH, 5 + len(card.classes), 3, padding=1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias")[:5] = torch.tensor([-4.0, 0, 0, 1.5, 1.5])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the map of cells, as (images, 5 + classes, rows / 4, columns / 4).

        Its planes are the logit of a centre, the box's x and y offsets and log width and height in cells, and the
        logit of each class.
        """
        stages = [
            lateral(stage) for lateral, stage in zip(self.lateral, self.encoder(self.normalise(images)), strict=True)
        ]
        merged = stages.pop()
        for merge in self.merge:
            merged = merge(stages.pop() + functional.interpolate(merged, scale_factor=2))
        # In bfloat16, neighbouring cells would often tie, and both count as a peak.
        with torch.autocast(images.device.type, enabled=False):
            return self.head(merged.float())

    def outputs(self) -> list[nn.Module]:
        """Return the last layer."""
        return [self.head]

    def loss(self, images: torch.Tensor, targets: list[torch.Tensor]) -> torch.Tensor:
        """Return the loss, given each image's trees as rows of left, top, right, bottom (in pixels) and class."""
        cells = self(images)
        shape = cells.shape[2:]
        planes = np.stack([_targets(trees.cpu().numpy(), *shape) for trees in targets])
        heat, weight, box, label = torch.from_numpy(planes).to(cells.device).split([1, 1, 4, 1], dim=1)
        valid = ~images[:, :1, CELL // 2 :: CELL, CELL // 2 :: CELL].isnan()
        logit = cells[:, :1]
        centre = heat == 1
        probability = logit.sigmoid()
        # Focal loss, forgiving cells that lie close to a centre.
        positive = -functional.logsigmoid(logit) * (1 - probability) ** 2
        negative = -functional.logsigmoid(-logit) * probability**2 * (1 - heat) ** 4
        total = torch.where(centre, positive, negative * valid).sum()
        total = total + ((cells[:, 1:5] - box).abs() * weight).sum()
        if cells.shape[1] > 6:
            wrong = functional.cross_entropy(cells[:, 5:], label[:, 0].long(), reduction="none")
            total = total + (wrong * weight[:, 0]).sum()
        return total / centre.sum().clamp(min=len(images))

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Return each image's trees as rows of left, top, right, bottom (in pixels), class and score."""
        results = []
        for cells in self(images):
            logit = cells[0].contiguous()
            floor = math.log(self.card.threshold / (1 - self.card.threshold))
            peaks = (logit == functional.max_pool2d(logit[None], 3, 1, 1)[0]) & (logit >= floor)
            rows, cols = peaks.nonzero(as_tuple=True)
            found = cells[:, rows, cols]
            centres = (torch.stack([cols, rows]) + 0.5 + found[1:3]) * CELL
            half = found[3:5].clamp(max=5).exp() * CELL / 2
            extra = torch.stack([found[5:].argmax(0).float(), found[0].sigmoid()])
            results.append([torch.cat([centres - half, centres + half, extra]).T.contiguous()])
        return results


def _targets(trees: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return one image's targets as (7, height, width) in cells: the heat, the box's weight, the box and the class."""
    planes = np.zeros((7, height, width), np.float32)
    for left, top, right, bottom, label in trees / np.array([CELL] * 4 + [1]):
        x = (left + right) / 2
        y = (top + bottom) / 2
        across = max(right - left, 0.5)
        down = max(bottom - top, 0.5)
        col = math.floor(x)
        row = math.floor(y)
        sigma = max(math.sqrt(across * down) / 6, 0.6)
        reach = math.ceil(2.5 * sigma)
        rows = np.arange(max(row - reach, 0), min(row + reach + 1, height))[:, None]
        cols = np.arange(max(col - reach, 0), min(col + reach + 1, width))[None]
        if not rows.size or not cols.size:
            continue
        gaussian = np.exp(-((rows - row) ** 2 + (cols - col) ** 2) / (2 * sigma**2)).astype(np.float32)
        near = planes[:, rows[0, 0] : rows[-1, 0] + 1, cols[0, 0] : cols[0, -1] + 1]
        # Every cell near the centre learns the box, since the peak may fall on any of them.
        own = (gaussian > near[0]) & (gaussian > 0.2)
        weight = gaussian / (2 * math.pi * sigma**2)
        values = (weight, x - cols - 0.5, y - rows - 0.5, math.log(across), math.log(down), label)
        for plane, value in zip(near[1:], values, strict=True):
            np.copyto(plane, value, where=own, casting="unsafe")
        np.maximum(near[0], gaussian, out=near[0])
    return planes
