"""The data module of a segmentation network: its batches, its validation scores and its calibration."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch.nn import functional

from eo_stats.earth.models.augmentation import RandomCrop, colour_jitter, cutmix, temporal_dropout
from eo_stats.earth.models.image_card import COARSE
from eo_stats.earth.models.segmentation.dataset import Block, LandCoverData
from eo_stats.earth.models.segmentation.networks import IGNORE, Segmenter
from eo_stats.earth.models.sliding_window import STRIDE
from eo_stats.earth.models.training_region import cut
from eo_stats.ml.inference import mixed_precision
from eo_stats.ml.trainer import DataModule, Scores

_POSITIONS_PER_CLASS = 60_000
_VALIDATION_IMAGES = 64
# Errors are weighted by a class's share to this power. More would help the rarest classes, and overstate them.
_BALANCE = -0.3


@dataclass(frozen=True)
class SegmentationDataModule:
    """Draws a network's training batches from labelled regions, and scores it on the validation split."""

    data: LandCoverData
    network: Segmenter
    seed: int

    @property
    def _is_high_resolution(self) -> bool:
        return (self.network.card.resolution or 0) < COARSE

    @property
    def _chip(self) -> int:
        return 1 if self.network.per_pixel else self.network.chip if self._is_high_resolution else 64

    @property
    def _batch_size(self) -> int:
        """Chips in a batch. Single pixels are cheap, so more data gets more of them."""
        more = min(int(self.data.totals.sum()) // 200, 1024) if self.network.per_pixel else 0
        return max(self.network.batch, more)

    @property
    def pixels_per_step(self) -> int:
        """How many pixels a batch holds."""
        return self._batch_size * self._chip**2

    @cached_property
    def _positions(self) -> list[np.ndarray]:
        """For each class, some of its pixels in random order, as rows of region, row and column."""
        rng = np.random.default_rng(self.seed)
        found = [[np.zeros((0, 3), int)] for _ in self.data.classes]
        for number, labels in enumerate(self.data.labels):
            for index in np.flatnonzero(self.data.counts(labels)):
                flat = np.flatnonzero(labels.ravel() == index)
                share = min(1, _POSITIONS_PER_CLASS / self.data.totals[index])
                flat = rng.choice(flat, int(np.ceil(len(flat) * share)), replace=False)
                found[index].append(np.column_stack([np.full(len(flat), number), *np.divmod(flat, labels.shape[1])]))
        return [rng.permutation(np.concatenate(parts)) for parts in found]

    def data_module(self) -> DataModule:
        """Return the batches and the validation for the trainer, and set the network's class weights."""
        network = self.network
        totals = self.data.totals
        by_class = self._positions  # made now, before the threads that draw batches need them
        # Between each class's own share and equal shares: rare classes are seen, and not overrated.
        # A chip around a rare pixel holds mostly other classes, so chips may lean further than single pixels.
        sampling_probabilities = totals ** (0.5 if network.per_pixel else 0.3)
        sampling_probabilities /= sampling_probabilities.sum()
        if not network.per_pixel:
            shares = totals / totals.sum()
            weights = shares.clip(1e-3) ** _BALANCE
            network.class_weights = torch.from_numpy(weights / (weights @ shares)).float()

        def batch(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            if not network.learns_by_gradient:
                return self._proportional_sample(rng)
            classes = rng.choice(len(sampling_probabilities), self._batch_size, p=sampling_probabilities)
            positions = np.array([by_class[index][rng.integers(len(by_class[index]))] for index in classes])
            chips, labels = self._pixels(positions, rng) if network.per_pixel else self._chips(positions, rng)
            chips = colour_jitter(chips, network.card, 0.14 if self._is_high_resolution else 0.04, rng)
            chips = temporal_dropout(chips, network.card.dates, rng)
            if network.per_pixel:
                return _as_column(chips, labels)
            cutmix(chips, labels, 0.3, rng)
            return chips, labels

        # A fine-tuning is scored before and after on the validation split, which must not also select its weights.
        return DataModule(batch, lambda: scores_of(self.confusion()), None if network.card.base else "miou")

    def _chips(self, positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chips = []
        labels = []
        for number, row, col in positions:
            # Resampling blurs, so half the chips keep their own pixels; satellite pixels are mixed enough already.
            zoom, turn = (1.3, 90) if self._is_high_resolution and rng.random() < 0.5 else (1, 0)
            crop = RandomCrop.around(col, row, self._chip, zoom, rng, turn)
            region = self.data.regions[number]
            clear = [values for values in region.months.values() if not np.isnan(values[0, row, col])]
            chips.append(crop.of(clear[rng.integers(len(clear))] if clear else region.values, np.nan))
            own = crop.of(self.data.labels[number][None], IGNORE)[0]
            labels.append(np.where(np.isnan(chips[-1][0]), IGNORE, own) if clear else own)
        return np.stack(chips), np.stack(labels)

    def _pixels(self, positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return single pixels as chips of 1 x 1, each in one of its clear months."""
        values = np.empty((len(positions), len(self.data.regions[0].values)), np.float32)
        labels = np.empty(len(positions), np.uint8)
        for number in np.unique(positions[:, 0]):
            in_region = positions[:, 0] == number
            _, rows, cols = positions[in_region].T
            images = self.data.regions[number].images
            each = np.stack([image[:, rows, cols].T for image in images])
            chosen = np.where(np.isnan(each[..., 0]), -1, rng.random(each.shape[:2])).argmax(0) if len(each) > 1 else 0
            values[in_region] = each[chosen, np.arange(len(rows))]
            labels[in_region] = self.data.labels[number][rows, cols]
        return values[..., None, None], labels[:, None, None]

    def _proportional_sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return pixels without augmentation, each class in its own proportion, as one column."""
        wanted = np.ceil(self.data.totals * min(1, self._batch_size / self.data.totals.sum())).astype(int)
        positions = np.concatenate([of_class[:n] for of_class, n in zip(self._positions, wanted, strict=True)])
        # A few labels go further if each is taken in several months.
        repeats = np.clip(self._batch_size // len(positions), 1, len(self.data.regions[0].images))
        return _as_column(*self._pixels(np.tile(positions, (repeats, 1)), rng))

    def logits_of(self, block: Block, image: np.ndarray) -> np.ndarray:
        """Return a validation block's logits in one image of its region, as (members, rows, columns, classes)."""
        halo = min(self.network.halo, STRIDE)
        height, width = block.labels.shape
        across, down = (size + 2 * halo + -size % STRIDE for size in (width, height))
        values = cut(image, block.col - halo, block.row - halo, across, down, np.nan)
        device = self.network.eval().mean.device
        with torch.inference_mode(), mixed_precision(device):
            members = torch.cat(self.network.members(torch.from_numpy(values)[None].to(device)))
        return members[..., halo : halo + height, halo : halo + width].permute(0, 2, 3, 1).float().cpu().numpy()

    def _validation(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of the validation pixels, as (members, pixels, classes), and their true classes."""
        logits = []
        truths = []
        blocks = self.data.validation
        for number, block in enumerate(blocks):
            images = self.data.regions[block.region].images
            # Many blocks share out the months; a few take them all.
            step = min(len(images), math.ceil(len(blocks) * len(images) / _VALIDATION_IMAGES))
            for image in images[number % step :: step]:
                height, width = block.labels.shape
                seen = ~np.isnan(cut(image[0], block.col, block.row, width, height, np.nan))
                scored = (block.labels != IGNORE) & seen
                if scored.any():
                    logits.append(self.logits_of(block, image)[:, scored])
                    truths.append(block.labels[scored])
        if not logits:
            return np.zeros((1, 0, len(self.data.classes)), np.float32), np.zeros(0, np.uint8)
        return np.concatenate(logits, 1), np.concatenate(truths)

    def confusion(self) -> np.ndarray:
        """Return the confusion matrix of the validation split, in pixels, with the true classes in rows."""
        logits, truth = self._validation()
        return confusion_matrix(truth, logits.sum(0).argmax(1), len(self.data.classes))

    def calibrate(self) -> float:
        """Calibrate the class probabilities on the validation split, by temperature scaling.

        One weight for each ensemble member is fitted by minimising the cross-entropy, and the members' output
        layers are rescaled in place. With fewer than 500 validation pixels, the members are simply averaged.

        Returns:
            The temperature, which divides the sum of the members' logits.
        """
        logits, truth = self._validation()
        subsample = slice(None, None, len(truth) // 100_000 + 1)
        members = torch.from_numpy(logits[:, subsample]).double()
        targets = torch.from_numpy(truth[subsample]).long()
        if len(truth) < 500:
            return float(len(members))

        def cross_entropy(weights: np.ndarray) -> float:
            return functional.cross_entropy(torch.tensordot(torch.from_numpy(weights), members, 1), targets).item()

        count = len(members)
        weights = minimize(
            cross_entropy, np.full(count, 1 / count), bounds=[(0.2 if count == 1 else 0.05, 2)] * count
        ).x
        if count > 1:
            for layer, weight in zip(self.network.outputs(), weights / weights.max(), strict=True):
                for parameter in layer.parameters():
                    parameter.data *= weight
        return float(1 / weights.max())


def _as_column(chips: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return chips of 1 x 1 as a single image, one pixel wide."""
    return chips[..., 0].transpose(1, 0, 2)[None], labels[None, :, 0]


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count pixels by true class (rows) and predicted class (columns), from two flat arrays of class numbers."""
    return np.bincount(truth.astype(np.intp) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_iou(confusion: np.ndarray) -> np.ndarray:
    """Return each class's intersection over union from a confusion matrix; NaN for a class with no true pixel."""
    correct = np.diag(confusion)
    true = confusion.sum(1)
    return np.where(true > 0, correct / np.maximum(true + confusion.sum(0) - correct, 1), np.nan)


def scores_of(confusion: np.ndarray) -> Scores:
    """Return the overall `accuracy` and the mean IoU (`miou`) of a confusion matrix; nothing if it is empty."""
    if not confusion.any():
        return {}
    return {"accuracy": float(np.trace(confusion) / confusion.sum()), "miou": float(np.nanmean(class_iou(confusion)))}
