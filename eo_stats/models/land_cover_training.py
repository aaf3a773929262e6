"""Teaching a network land cover."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
import torch
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import shapes
from scipy.optimize import minimize_scalar

from eo_stats.core.crs import LONLAT, to_crs
from eo_stats.core.errors import InputError, listing
from eo_stats.core.grid import blocks, crs_of, offset_in, paste, polygonal
from eo_stats.models.grounds import Ground, View, cut, footprint, relit, scratch
from eo_stats.models.network import Network
from eo_stats.models.runner import mixed_precision
from eo_stats.models.segmenters import IGNORE
from eo_stats.models.trainer import Lesson, Scores
from eo_stats.models.windows import STRIDE
from eo_stats.preprocessing.labels import UNLABELLED

MAX_CLASSES = 100
_VALIDATION_SHARE, _VALIDATION_BLOCKS = 0.12, 64
_PLACES_PER_CLASS = 20_000
# One point in this many pixels is kept unseen, with the pixels around it.
_RESERVE_PIXELS, _RESERVE_FEWEST, _RESERVE_MOST, _RESERVE_RADIUS = 200, 100, 5000, 1
_FOOTPRINT_CELL = 16

#: Returns the class value of each pixel of a box, or `UNLABELLED`.
LabelReader = Callable[[GeoBox], np.ndarray]


@dataclass(frozen=True)
class _Block:
    ground: int
    col: int
    row: int
    labels: np.ndarray


class LandCoverData:
    """Labelled grounds, with blocks set aside for validation and points set aside for samples."""

    def __init__(
        self, grounds: Sequence[Ground], labels: Sequence[LabelReader], seed: int, avoid: np.ndarray | None = None
    ) -> None:
        """Read the labels.

        Args:
            grounds: The images.
            labels: For each ground, its labels.
            seed: Decides what is set aside.
            avoid: Longitudes and latitudes of a sample's points, whose labels must not be learnt.
        """
        self.grounds, rng = grounds, np.random.default_rng(seed)
        raw = [_read(ground, read) for ground, read in zip(grounds, labels, strict=True)]
        labelled = [_labelled_part(ground, values) for ground, values in zip(grounds, raw, strict=True)]
        self.footprint = footprint(labelled)
        pixels = sum(int(ground.outline.area / abs(ground.box.affine.determinant)) for ground in labelled)
        count = min(max(pixels // _RESERVE_PIXELS, min(_RESERVE_FEWEST, pixels // 100)), _RESERVE_MOST)
        self.reserve = _random_points(self.footprint, count, rng)
        self.avoided = np.zeros((0, 2)) if avoid is None else avoid[shapely.intersects_xy(self.footprint, avoid)]
        for ground, values in zip(grounds, raw, strict=True):
            _blank(values, ground.box, np.concatenate([self.reserve, self.avoided]))
        self.classes = sorted({int(value) for values in raw for value in pd.unique(values.ravel())} - {UNLABELLED})
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise InputError(
                f"The labels that fall on the images hold {len(self.classes)} classes ({listing(self.classes)}); "
                f"training needs 2 to {MAX_CLASSES}. Check that they are classes, and lie over the images."
            )
        index = np.full(max(self.classes) + 2, IGNORE, np.uint8)
        index[self.classes] = np.arange(len(self.classes))
        self.labels = [index[values] for values in raw]
        self.validation = self._set_aside(rng)
        self._places, self._chances = self._index(rng)

    @property
    def labelled_pixels(self) -> int:
        """How many pixels there are to learn from."""
        return sum(int(np.count_nonzero(labels != IGNORE)) for labels in self.labels)

    def _counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), minlength=IGNORE + 1)[: len(self.classes)]

    def _set_aside(self, rng: np.random.Generator) -> list[_Block]:
        """Move whole blocks to validation, since neighbouring pixels are alike. Each class keeps most of its own."""
        total = np.sum([self._counts(labels) for labels in self.labels], axis=0)
        side = int(np.clip(np.sqrt(sum(labels.size for labels in self.labels) / 100), 16, 256))
        corners = [
            (number, col, row)
            for number, labels in enumerate(self.labels)
            for row in range(0, labels.shape[0], side)
            for col in range(0, labels.shape[1], side)
        ]
        chosen: list[_Block] = []
        taken = np.zeros_like(total)
        for number, col, row in rng.permutation(corners).tolist():
            labels = self.labels[number][row : row + side, col : col + side]
            after = taken + self._counts(labels)
            if after.sum() > taken.sum() and (after <= 0.4 * total).all():
                chosen.append(_Block(number, col, row, labels.copy()))
                labels[:], taken = IGNORE, after
            if taken.sum() >= _VALIDATION_SHARE * total.sum() or len(chosen) == _VALIDATION_BLOCKS:
                break
        return chosen

    def _index(self, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        """Return places of each class, as ground, row and column, and the chance to centre a chip on the class."""
        total = np.sum([self._counts(labels) for labels in self.labels], axis=0)
        found: list[list[np.ndarray]] = [[] for _ in self.classes]
        for number, labels in enumerate(self.labels):
            for index in np.flatnonzero(self._counts(labels)):
                flat = np.flatnonzero(labels.ravel() == index)
                flat = rng.choice(flat, int(np.ceil(len(flat) * min(1, _PLACES_PER_CLASS / total[index]))))
                found[index].append(np.column_stack([np.full(len(flat), number), *np.divmod(flat, labels.shape[1])]))
        # Between each class's own share and equal shares: rare classes are seen, and not overrated.
        chances = np.sqrt(total)
        return [np.concatenate(parts) for parts in found], chances / chances.sum()

    def lesson(self, network: Network) -> Lesson:
        """Return the trainer's view of these data."""
        # Satellite pixels are mixed enough already; resizing them would blur what little detail they have.
        detailed = (network.card.resolution or 0) < 5
        zoom, light = (1.25, 0.12) if detailed else (1.0, 0.06)
        side = network.chip if detailed else network.chip // 2

        def batch(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            images, targets = [], []
            for index in rng.choice(len(self.classes), network.batch, p=self._chances):
                number, row, col = self._places[index][rng.integers(len(self._places[index]))]
                view = View.around(col, row, side, zoom, rng)
                images.append(relit(view.of(self.grounds[number].values, np.nan), network.card.mean, light, rng))
                targets.append(view.of(self.labels[number][None], IGNORE)[0])
            return np.stack(images), np.stack(targets)

        return Lesson(batch, lambda: scores_of(self.confusion(network)), "miou")

    def _logits(self, network: Network) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the true class of the validation pixels."""
        logits, truth = [np.zeros((0, len(self.classes)), np.float32)], [np.zeros(0, np.uint8)]
        device = network.eval().mean.device
        for block in self.validation:
            height, width = block.labels.shape
            across, down = [size + 2 * STRIDE + -size % STRIDE for size in (width, height)]
            values = cut(
                self.grounds[block.ground].values, block.col - STRIDE, block.row - STRIDE, across, down, np.nan
            )
            with torch.inference_mode(), mixed_precision(device):
                output = network(torch.from_numpy(values)[None].to(device))[0].permute(1, 2, 0)
            labelled = block.labels != IGNORE
            logits.append(output[STRIDE : STRIDE + height, STRIDE : STRIDE + width].float().cpu().numpy()[labelled])
            truth.append(block.labels[labelled])
        return np.concatenate(logits), np.concatenate(truth)

    def confusion(self, network: Network) -> np.ndarray:
        """Return the validation pixels by true class (rows) and predicted class (columns)."""
        logits, truth = self._logits(network)
        return confusion_matrix(truth, logits.argmax(1), len(self.classes))

    def temperature(self, network: Network) -> float:
        """Return the divisor of the logits that makes the probabilities fit the validation pixels best."""
        logits, truth = (torch.from_numpy(values[:: len(values) // 100_000 + 1]) for values in self._logits(network))
        if len(truth) < 1000:
            return 1.0

        def misfit(temperature: float) -> float:
            return torch.nn.functional.cross_entropy(logits / temperature, truth.long()).item()

        return float(minimize_scalar(misfit, bounds=(0.5, 5), method="bounded").x)


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count pixels by true class (rows) and predicted class (columns)."""
    return np.bincount(truth.astype(np.intp) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_iou(confusion: np.ndarray) -> np.ndarray:
    """Return each class's intersection over union; NaN for a class that is not in the truth."""
    right, true = np.diag(confusion), confusion.sum(1)
    return np.where(true > 0, right / np.maximum(true + confusion.sum(0) - right, 1), np.nan)


def scores_of(confusion: np.ndarray) -> Scores:
    """Return the accuracy and the mean IoU, or nothing if no pixel was scored."""
    if not confusion.any():
        return {}
    return {"accuracy": float(np.trace(confusion) / confusion.sum()), "miou": float(np.nanmean(class_iou(confusion)))}


def _read(ground: Ground, read: LabelReader) -> np.ndarray:
    values = scratch(ground.box.shape, np.int16)
    for block in blocks(ground.box, 1024):
        paste(read(block), values, *offset_in(block, ground.box))
    values[np.isnan(ground.values[0]) | ~ground.inside()] = UNLABELLED
    return values


def _labelled_part(ground: Ground, labels: np.ndarray) -> Ground:
    """Cut a ground's outline down to the squares that hold labels, since only those are training ground."""
    known = labels != UNLABELLED
    for axis in (0, 1):
        known = np.maximum.reduceat(known, np.arange(0, known.shape[axis], _FOOTPRINT_CELL), axis)
    found = shapes(known.astype(np.uint8), known, transform=ground.box.affine @ Affine.scale(_FOOTPRINT_CELL))
    squares = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in found])
    return replace(ground, outline=polygonal(ground.outline.intersection(shapely.make_valid(squares))))


def _random_points(area: shapely.Geometry, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return points spread uniformly over an area given in degrees, in random order."""
    if area.is_empty or not count:
        return np.zeros((0, 2))
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(area))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    size = shapely.area(triangles) * np.cos(np.radians(corners[:, :, 1].mean(1)))
    chosen = corners[rng.choice(len(corners), count, p=size / size.sum())]
    return (chosen * rng.dirichlet(np.ones(3), count)[..., None]).sum(1).round(8)


def _blank(labels: np.ndarray, box: GeoBox, points: np.ndarray) -> None:
    if box.crs is None or not len(points):
        return
    placed = shapely.get_coordinates(to_crs(shapely.points(points), LONLAT, crs_of(box)))
    hole = np.full((2 * _RESERVE_RADIUS + 1,) * 2, UNLABELLED, labels.dtype)
    pixels = np.floor(np.column_stack(~box.affine @ (placed[:, 0], placed[:, 1])))
    near = ((pixels >= -_RESERVE_RADIUS) & (pixels < np.array([box.width, box.height]) + _RESERVE_RADIUS)).all(1)
    for col, row in pixels[near].astype(int).tolist():
        paste(hole, labels, col - _RESERVE_RADIUS, row - _RESERVE_RADIUS)
