"""Teaching a network to find trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.earth.geo.grid import blocks, offset_in, outline_of
from eo_stats.earth.models.augmentation import RandomCrop, colour_jitter
from eo_stats.earth.models.data_summary import tell_left_out, tell_read
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.image_network import ImageNetwork
from eo_stats.earth.models.training_region import TrainingRegion, footprint, training_footprint
from eo_stats.earth.models.trees.find import find_trees
from eo_stats.ml.detection.boxes import centres
from eo_stats.ml.detection.metrics import LOWEST_SCORE, detection_scores
from eo_stats.ml.inference import Runner
from eo_stats.ml.trainer import DataModule, Scores

_VALIDATION_SHARE = 0.15
_FEWEST_PARCELS = 7
_FEW_TREES = 100
# The share of chips placed anywhere, trees or not, so that empty land is learnt too.
_ANYWHERE = 0.3


@dataclass(frozen=True)
class AnnotatedImage:
    """A ground on which every tree is annotated, as rows of left, top, right, bottom and class, in its pixels."""

    region: TrainingRegion
    trees: np.ndarray

    def pieces(self, side: int) -> list["AnnotatedImage"]:
        """Cut the parcel into squares."""
        result = []
        for box in blocks(self.region.box, side):
            col, row = offset_in(box, self.region.box)
            values = self.region.values[:, row : row + box.height, col : col + box.width]
            trees = self.trees - (col, row, col, row, 0)
            inside = ((centres(trees) >= 0) & (centres(trees) < (box.width, box.height))).all(1)
            if not np.isnan(values[0]).all():
                result.append(AnnotatedImage(TrainingRegion(box, values, outline_of(box)), trees[inside]))
        return result


class TreeData:
    """Annotated parcels, some of them set aside for validation."""

    def __init__(
        self,
        parcels: Sequence[AnnotatedImage],
        classes: list[str],
        points_only: bool,
        seed: int,
        earlier: shapely.Geometry,
    ) -> None:
        self.classes = classes
        self._points_only = points_only
        self.regions = [parcel.region for parcel in parcels]
        self.footprint: shapely.Geometry = shapely.union_all([footprint(self.regions), earlier])
        total = sum(len(parcel.trees) for parcel in parcels)
        if not total:
            raise InputError(
                "No annotated tree falls on the images. Check that the annotations belong to them, and their CRS."
            )
        if sum(len(parcel.trees) > 0 for parcel in parcels) < _FEWEST_PARCELS:
            side = int(np.clip(np.sqrt(self.pixels / 12), 128, 1024))
            parcels = [piece for parcel in parcels for piece in parcel.pieces(side)]
        if total < _FEW_TREES:
            progress.done(f"Only {total} trees are annotated. A detector usually needs several hundred.")
        self.training: list[AnnotatedImage] = []
        self.validation: list[AnnotatedImage] = []
        for index in np.random.default_rng(seed).permutation(len(parcels)):
            taken = sum(len(parcel.trees) for parcel in self.validation)
            wanted = taken < _VALIDATION_SHARE * total and taken + len(parcels[index].trees) <= 0.3 * total
            wanted &= len(self.validation) < 0.3 * len(parcels)
            (self.validation if wanted else self.training).append(parcels[index])

    @property
    def digest(self) -> list[list[float]]:
        """Changes when the annotations do."""
        return [parcel.trees.sum(0).tolist() for parcel in self.training + self.validation]

    @property
    def pixels(self) -> int:
        """How many pixels have data."""
        return sum(int(np.count_nonzero(~np.isnan(region.values[0, ::4, ::4]))) * 16 for region in self.regions)

    def data_module(self, network: ImageNetwork) -> DataModule:
        """Return the trainer's view of these data."""
        trees = np.concatenate([np.insert(centres(p.trees), 0, n, axis=1) for n, p in enumerate(self.training)])
        labels = np.concatenate([parcel.trees[:, 4] for parcel in self.training]).astype(int)
        # Rare classes get more than their share of chips.
        chances = np.cumsum(1 / np.sqrt(np.bincount(labels)[labels]))
        land = np.concatenate(
            [
                np.insert(np.argwhere(~np.isnan(parcel.region.values[0, ::16, ::16]))[:, ::-1] * 16, 0, number, axis=1)
                for number, parcel in enumerate(self.training)
            ]
        )

        def batch(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
            images = []
            targets = []
            for _ in range(network.batch):
                if rng.random() < _ANYWHERE:
                    number, col, row = land[rng.integers(len(land))]
                else:
                    number, col, row = trees[np.searchsorted(chances, rng.random() * chances[-1])]
                parcel = self.training[int(number)]
                view = RandomCrop.around(col, row, network.chip, 1.3, rng)
                images.append(view.of(parcel.region.values, np.nan))
                boxes = view.of_boxes(parcel.trees[:, :4])
                shown = (boxes[:, 2:] > 0).all(1) & (boxes[:, :2] < network.chip).all(1)
                targets.append(np.column_stack([boxes, parcel.trees[:, 4]])[shown].astype(np.float32))
            return colour_jitter(np.stack(images), network.card, 0.12, rng), targets

        # With a single validation there is nothing to choose, and the final scores come anyway.
        return DataModule(batch, lambda: self.scores(self.detections(network)) if network.validations > 1 else {}, "f1")

    def detections(self, network: ImageNetwork) -> list[np.ndarray]:
        """Return the trees of each validation parcel, however doubtful."""
        card = network.card
        network.card = card.model_copy(update={"threshold": LOWEST_SCORE})
        runner = Runner(network)
        found = [find_trees(runner, parcel.region.read, parcel.region.box) for parcel in self.validation]
        network.card = card
        return found

    def scores(self, found: list[np.ndarray]) -> Scores:
        """Return the scores of the validation parcels' detections, and the `threshold` that makes their count right."""
        truths = [parcel.trees for parcel in self.validation]
        return detection_scores(found, truths, self.classes, by_centre=self._points_only)


def tree_data(
    parcels: Sequence[AnnotatedImage],
    classes: list[str],
    seed: int,
    *earlier: ImageCard | None,
    left_out: Mapping[str, int] | None = None,
) -> TreeData:
    """Say what was read, and return training data in which each tree annotated by a point has been given a crown.

    `earlier` are the models that the new one learns from, whose training ground it takes on.
    `left_out` counts what was not read, for each reason.
    """
    given = sum(len(parcel.trees) for parcel in parcels)
    parcels = [
        AnnotatedImage(p.region, p.trees[np.sort(np.unique(p.trees, axis=0, return_index=True)[1])]) for p in parcels
    ]
    trees = np.concatenate([np.zeros((0, 5)), *(parcel.trees for parcel in parcels)])
    counts = np.bincount(trees[:, 4].astype(int), minlength=len(classes))
    tell_read(len(parcels), "trees", dict(zip(classes, counts.tolist(), strict=True)))
    tell_left_out({**(left_out or {}), "exact copies of another tree": given - len(trees)})
    widths = (trees[:, 2:4] - trees[:, :2]).mean(1)
    if len(trees) and not widths.all():
        crown = np.median(widths[widths > 0]) if widths.any() else _crown_from_spacing(parcels)
        grown = np.array([-1, -1, 1, 1, 0]) * crown / 2
        parcels = [AnnotatedImage(p.region, p.trees + grown * (p.trees[:, 2:3] == p.trees[:, :1])) for p in parcels]
    return TreeData(parcels, classes, not widths.any(), seed, training_footprint(*earlier))


def _crown_from_spacing(parcels: Sequence[AnnotatedImage]) -> float:
    """Take crowns to be nearly as wide as the usual distance to the nearest tree."""
    gaps = [KDTree(centres(p.trees)).query(centres(p.trees), 2)[0][:, 1] for p in parcels if len(p.trees) > 1]
    return float(np.clip(0.9 * np.median(np.concatenate(gaps)), 8, 64)) if gaps else 24.0
