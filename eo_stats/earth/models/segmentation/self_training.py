"""Self-training, so that a model with few labels gives unlabelled land the same class in every season."""

import copy
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import torch

from eo_stats.core import progress
from eo_stats.earth.geo.grid import offset_in, paste
from eo_stats.earth.models.segmentation.dataset import LandCoverData
from eo_stats.earth.models.segmentation.inference_maps import NO_PERCENT, pieces
from eo_stats.earth.models.segmentation.networks import IGNORE, Segmenter
from eo_stats.earth.models.training_region import TrainingRegion, disk_backed_zeros
from eo_stats.ml.inference import Runner, for_inference
from eo_stats.ml.trainer import Scores

# Where labels cover more of the training regions than this, they hold the model steady by themselves.
_DENSE = 0.6


class NoLogger:
    """For the teacher's training, which is done again from its seed after an interruption."""

    def log(self, scores: Scores, step: int | None = None) -> None:
        """Keep no score."""

    def save_checkpoint(self, state: dict[str, torch.Tensor]) -> None:
        """Keep no checkpoint."""

    def checkpoint(self) -> None:
        """There is none."""


def needs_pseudo_labels(data: LandCoverData) -> bool:
    """Tell whether the regions have several months, and much land without a label."""
    if data.unlabelled:
        return True
    pixels = sum(region.outline.area / abs(region.box.affine.determinant) for region in data.regions)
    return any(len(region.months) > 1 for region in data.regions) and data.totals.sum() < _DENSE * pixels


def with_pseudo_labels(data: LandCoverData, teacher: Segmenter) -> LandCoverData:
    """Return the data with a class for each unlabelled pixel: the teacher's likeliest, on average over the months.

    The validation split stays out. No true label is added, so the model's footprint does not grow.
    """
    runner = Runner(for_inference(copy.deepcopy(teacher)))
    completed = copy.copy(data)
    completed.regions = [*data.regions, *data.unlabelled]
    completed.labels = []
    for number, (region, labels) in enumerate(zip_longest(completed.regions, data.labels), 1):
        progress.doing(f"Mapping the unlabelled land: area {number} of {len(completed.regions)}")
        guessed = _consensus(runner, region)
        completed.labels.append(guessed if labels is None else np.where(labels == IGNORE, guessed, labels))
    for block in data.validation:
        paste(np.full_like(block.labels, IGNORE), completed.labels[block.region], block.col, block.row)
    completed.totals = np.sum([data.counts(labels) for labels in completed.labels], axis=0)
    return completed


def _consensus(runner: Runner, region: TrainingRegion) -> np.ndarray:
    """Return the class number of each pixel of a region, or `IGNORE` where no month shows it."""
    votes = disk_backed_zeros((len(runner.network.card.classes), *region.box.shape), np.uint16)
    for values in region.images:
        for piece in pieces(runner, replace(region, values=values).read, region.box):
            col, row = offset_in(piece.box, region.box)
            window = votes[:, row : row + piece.box.height, col : col + piece.box.width]
            window += np.where(piece.percent == NO_PERCENT, 0, piece.percent)
    return np.where(votes.any(0) & region.inside(), votes.argmax(0), IGNORE).astype(np.uint8)
