"""A network on each pixel's series of dates."""

import functools
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.networks import Segmenter

_WIDTH = 48
_HIDDEN = 256
_SEASONS = 5
# Pixels at a time, so that a CPU's cache holds their activations.
_CHUNK = 2048
_GPU_CHUNK = 2**18


def _along_time(inputs: int, kernel: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, _WIDTH, (1, kernel), padding=(0, kernel // 2), bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(_WIDTH), nn.GELU())


class _Member(nn.Module):
    """Convolutions along time, summed up by season and over the year.

    A sum over the year holds when a crop is sown a month late; one by season tells winter crops from spring ones.
    """

    def __init__(self, card: ImageCard) -> None:
        super().__init__()
        self.embed = _along_time(len(card.bands), 1)
        self.date = nn.Parameter(torch.zeros(1, _WIDTH, 1, card.dates))
        self.time = nn.Sequential(_along_time(_WIDTH, 3), _along_time(_WIDTH, 3))
        self.head = nn.Sequential(
            nn.Dropout(0.2),
            nn.Linear(_WIDTH * (_SEASONS + 2), _HIDDEN),
            nn.BatchNorm1d(_HIDDEN),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.Linear(_HIDDEN, len(card.classes)),
        )
        seasons = functional.adaptive_avg_pool1d(torch.eye(card.dates), _SEASONS).T
        self.register_buffer("seasons", seasons, persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Turn (pixels, dates, bands) into logits of (pixels, classes)."""
        # As one image with a row for each pixel, which convolutions do fastest.
        embedded = self.embed(pixels[None].permute(0, 3, 1, 2))
        series = self.time(embedded + self.date.to(embedded.dtype))[0].permute(1, 2, 0)
        yearly = embedded[0].permute(1, 2, 0).mean(1)
        return self.head(torch.cat([(self.get_buffer("seasons") @ series).flatten(1), series.amax(1), yearly], 1))


class Temporal(Segmenter):
    """An ensemble of small networks, since labelled series are few and each network overfits them."""

    per_pixel = True
    batch = 128
    size = 512
    halo = 0
    learning_rate = 4e-3

    def __init__(self, card: ImageCard, pretrained: bool) -> None:
        super().__init__(card)
        # The members of the ensemble. Stored weights carry this name.
        self.voters: Any = nn.ModuleList(_Member(card) for _ in range(card.shape["members"]))

    def members(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Return each member's logits, as (images, classes, rows, columns)."""
        pixels = self.normalise(images).permute(0, 2, 3, 1).reshape(-1, self.card.dates, len(self.card.bands))
        parts = pixels.split(_GPU_CHUNK if pixels.is_cuda else _CHUNK)
        by_member = [torch.cat([member(part) for part in parts]) for member in self.voters]
        return [logits.view(len(images), *images.shape[2:], -1).permute(0, 3, 1, 2) for logits in by_member]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the logits."""
        return functools.reduce(torch.add, self.members(images))

    def inputs(self) -> list[nn.Module]:
        """Return each member's first layer."""
        return [member.embed[0] for member in self.voters]

    def outputs(self) -> list[nn.Module]:
        """Return each member's last layer."""
        return [member.head[-1] for member in self.voters]
