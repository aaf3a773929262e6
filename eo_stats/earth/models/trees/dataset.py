"""The training set of a tree detector: its validation split, its batches and its scores."""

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
_MIN_IMAGES = 7
_FEW_TREES = 100
# The share of chips placed anywhere, trees or not, so that empty land is learnt too.
_BACKGROUND_SHARE = 0.3


@dataclass(frozen=True)
class AnnotatedImage:
    """An image on which every tree is annotated.

    Attributes:
        region: The imagery.
        trees: Shape (trees, 5): left, top, right and bottom in the region's pixels, and the class number.
    """

    region: TrainingRegion
    trees: np.ndarray

    def pieces(self, side: int) -> list[AnnotatedImage]:
        """Cut the image into squares of `side` pixels that have data. A tree goes to the square of its centre."""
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
    """Annotated images, split into a training set and a validation split."""

    def __init__(
        self,
        images: Sequence[AnnotatedImage],
        classes: list[str],
        points_only: bool,
        seed: int,
        earlier: shapely.Geometry,
    ) -> None:
        """Split the images, after cutting them into squares if they are few.

        Args:
            images: The annotated images.
            classes: The name of each class number.
            points_only: Whether all trees were annotated as points, so that detections are matched by centre.
            seed: Decides the split.
            earlier: The footprint of the base and teacher models, in longitude and latitude.

        Raises:
            InputError: If there is no tree.
        """
        self.classes = classes
        self._points_only = points_only
        self.regions = [image.region for image in images]
        self.footprint: shapely.Geometry = shapely.union_all([footprint(self.regions), earlier])
        total = sum(len(image.trees) for image in images)
        if not total:
            raise InputError(
                "No annotated tree falls on the images. Check that the annotations belong to them, and their CRS."
            )
        if sum(len(image.trees) > 0 for image in images) < _MIN_IMAGES:
            side = int(np.clip(np.sqrt(self.pixels / 12), 128, 1024))
            images = [piece for image in images for piece in image.pieces(side)]
        if total < _FEW_TREES:
            progress.done(f"Only {total} trees are annotated. A detector usually needs several hundred.")
        self.training: list[AnnotatedImage] = []
        self.validation: list[AnnotatedImage] = []
        for index in np.random.default_rng(seed).permutation(len(images)).tolist():
            taken = sum(len(image.trees) for image in self.validation)
            wanted = taken < _VALIDATION_SHARE * total and taken + len(images[index].trees) <= 0.3 * total
            wanted &= len(self.validation) < 0.3 * len(images)
            (self.validation if wanted else self.training).append(images[index])

    @property
    def digest(self) -> list[list[float]]:
        """A summary of each image's annotations, which changes when they do."""
        return [image.trees.sum(0).tolist() for image in self.training + self.validation]

    @property
    def pixels(self) -> int:
        """The number of valid pixels, estimated from one in 16."""
        return sum(int(np.count_nonzero(~np.isnan(region.values[0, ::4, ::4]))) * 16 for region in self.regions)

    def data_module(self, network: ImageNetwork) -> DataModule:
        """Return the augmented batches and the validation for the trainer."""
        trees = np.concatenate([np.insert(centres(each.trees), 0, n, axis=1) for n, each in enumerate(self.training)])
        labels = np.concatenate([image.trees[:, 4] for image in self.training]).astype(int)
        # Rare classes get more than their share of chips.
        cumulative_weights = np.cumsum(1 / np.sqrt(np.bincount(labels)[labels]))
        valid_positions = np.concatenate(
            [
                np.insert(np.argwhere(~np.isnan(image.region.values[0, ::16, ::16]))[:, ::-1] * 16, 0, number, axis=1)
                for number, image in enumerate(self.training)
            ]
        )

        def batch(rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
            chips = []
            targets = []
            for _ in range(network.batch):
                if rng.random() < _BACKGROUND_SHARE:
                    number, col, row = valid_positions[rng.integers(len(valid_positions))]
                else:
                    number, col, row = trees[np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1])]
                image = self.training[int(number)]
                crop = RandomCrop.around(float(col), float(row), network.chip, 1.3, rng)
                chips.append(crop.of(image.region.values, np.nan))
                boxes = crop.of_boxes(image.trees[:, :4])
                visible = (boxes[:, 2:] > 0).all(1) & (boxes[:, :2] < network.chip).all(1)
                targets.append(np.column_stack([boxes, image.trees[:, 4]])[visible].astype(np.float32))
            return colour_jitter(np.stack(chips), network.card, 0.12, rng), targets

        # With a single validation there is nothing to choose, and the final scores come anyway.
        return DataModule(batch, lambda: self.scores(self.detections(network)) if network.validations > 1 else {}, "f1")

    def detections(self, network: ImageNetwork) -> list[np.ndarray]:
        """Detect trees in each validation image, down to the lowest score. See `find_trees` for the arrays."""
        card = network.card
        network.card = card.model_copy(update={"threshold": LOWEST_SCORE})
        runner = Runner(network)
        found = [find_trees(runner, image.region.read, image.region.box) for image in self.validation]
        network.card = card
        return found

    def scores(self, found: list[np.ndarray]) -> Scores:
        """Score the result of `detections`, and give the `threshold` at which the count of trees is right."""
        truths = [image.trees for image in self.validation]
        return detection_scores(found, truths, self.classes, by_centre=self._points_only)


def tree_data(
    images: Sequence[AnnotatedImage],
    classes: list[str],
    seed: int,
    *earlier: ImageCard | None,
    left_out: Mapping[str, int] | None = None,
) -> TreeData:
    """Build a detector's training data, and report what was read.

    Duplicate annotations are dropped, and each tree that is annotated as a point gets a box of a typical crown's
    size.

    Args:
        images: The annotated images.
        classes: The name of each class number.
        seed: Decides the validation split.
        *earlier: The cards of the base and teacher models, whose footprints the new model inherits.
        left_out: How many items were not read, for each reason.
    """
    given = sum(len(image.trees) for image in images)
    images = [
        AnnotatedImage(each.region, each.trees[np.sort(np.unique(each.trees, axis=0, return_index=True)[1])])
        for each in images
    ]
    trees = np.concatenate([np.zeros((0, 5)), *(image.trees for image in images)])
    counts = np.bincount(trees[:, 4].astype(int), minlength=len(classes))
    tell_read(len(images), "trees", dict(zip(classes, counts.tolist(), strict=True)))
    tell_left_out({**(left_out or {}), "exact copies of another tree": given - len(trees)})
    widths = (trees[:, 2:4] - trees[:, :2]).mean(1)
    if len(trees) and not widths.all():
        crown = np.median(widths[widths > 0]) if widths.any() else _crown_from_spacing(images)
        grown = np.array([-1, -1, 1, 1, 0]) * crown / 2
        images = [
            AnnotatedImage(each.region, each.trees + grown * (each.trees[:, 2:3] == each.trees[:, :1]))
            for each in images
        ]
    return TreeData(images, classes, not widths.any(), seed, training_footprint(*earlier))


def _crown_from_spacing(images: Sequence[AnnotatedImage]) -> float:
    """Take crowns to be nearly as wide as the usual distance to the nearest tree."""
    gaps = [
        KDTree(centres(each.trees)).query(centres(each.trees), 2)[0][:, 1] for each in images if len(each.trees) > 1
    ]
    return float(np.clip(0.9 * np.median(np.concatenate(gaps)), 8, 64)) if gaps else 24.0
