"""The training set of a land-cover model, with its validation split and its hold-out points."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import shapes

from eo_stats.core.errors import InputError, listing
from eo_stats.core.limits import MODEL_CLASSES
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.earth.geo.crs import LONLAT, hectares, outline_in, to_crs
from eo_stats.earth.geo.grid import blocks, crs_of, offset_in, outline_of, part, paste, polygonal
from eo_stats.earth.models.data_summary import tell_left_out, tell_read, tell_unused_labels
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.networks import IGNORE
from eo_stats.earth.models.training_region import TrainingRegion, disk_backed_zeros, footprint, training_footprint
from eo_stats.earth.preprocessing.training_labels import UNLABELLED, Labels

_VALIDATION_SHARE = 0.12
_VALIDATION_BLOCKS = 64
# There is one hold-out point for this many labelled pixels. The labels around it are masked.
_PIXELS_PER_HOLD_OUT = 200
_MIN_HOLD_OUT = 100
_MAX_HOLD_OUT = 5000
_HOLD_OUT_RADIUS = 1
_FOOTPRINT_CELL = 16

#: Returns the class value of each pixel of a box, or `UNLABELLED`.
LabelReader = Callable[[GeoBox], np.ndarray]


@dataclass(frozen=True)
class Block:
    """A square of a training region that belongs to the validation split.

    Attributes:
        region: The region's index.
        col: The square's first column in that region.
        row: Its first row.
        labels: The class number of each pixel, or `IGNORE`, as (rows, columns).
    """

    region: int
    col: int
    row: int
    labels: np.ndarray


class LandCoverData:
    """Labelled training regions, less a validation split and the labels around hold-out points.

    Attributes:
        regions: The imagery.
        labels: For each region, (rows, columns) of indices into `classes`; `IGNORE` outside the training set.
        classes: The class values that occur, in ascending order.
        totals: The training pixels of each class.
        validation: The blocks of the validation split.
        footprint: The labelled area, with that of the base model, in longitude and latitude.
        reserve: The hold-out points, from which a later sample can be drawn, as (points, 2): longitude and
            latitude.
        avoided: Likewise, the points of existing samples, whose labels are masked too.
        unlabelled: Further imagery, for self-training. It adds nothing to the footprint.
    """

    def __init__(
        self,
        regions: Sequence[TrainingRegion],
        labels: Sequence[LabelReader],
        seed: int,
        avoid: np.ndarray | None = None,
        base: ImageCard | None = None,
        *,
        layers: Sequence[Labels] = (),
        nomenclature: Nomenclature | None = None,
    ) -> None:
        """Read the labels, split them, and report what they hold.

        Args:
            regions: The imagery.
            labels: For each region, the reader of its labels.
            seed: Decides the validation split and the hold-out points.
            avoid: A sample's points, whose labels must stay out of training, as (points, 2): longitude and
                latitude.
            base: The card of the model to be fine-tuned, whose footprint and hold-out points are carried over.
            layers: What `labels` read from, to report what they leave out.
            nomenclature: Names the classes.

        Raises:
            InputError: If the labels hold fewer than two classes, or too many.
        """
        self.regions = regions
        self.unlabelled: Sequence[TrainingRegion] = ()
        self._base_footprint = training_footprint(base)
        rng = np.random.default_rng(seed)
        left_out: Counter[str] = Counter()
        raw = [_read_labels(region, read, left_out) for region, read in zip(regions, labels, strict=True)]
        before = _pixels_by_value(raw)
        tell_read(len(regions), "labelled pixels", {_class_name(v, nomenclature): n for v, n in before.items()})
        tell_unused_labels(layers)
        labelled = [_labelled_part(region, values) for region, values in zip(regions, raw, strict=True)]
        added = polygonal(footprint(labelled).difference(self._base_footprint))
        self.footprint = shapely.union_all([added, self._base_footprint])
        pixels = sum(int(region.outline.area / abs(region.box.affine.determinant)) for region in labelled)
        count = min(max(pixels // _PIXELS_PER_HOLD_OUT, min(_MIN_HOLD_OUT, pixels // 100)), _MAX_HOLD_OUT)
        self.avoided = np.zeros((0, 2)) if avoid is None else avoid[shapely.intersects_xy(added, avoid)]
        if base is None or self._base_footprint.is_empty:
            self.reserve = _random_points(added, count, rng)
        else:
            self.reserve = _extended(np.reshape(base.reserve, (-1, 2)), self._base_footprint, added, rng)
            self.avoided = np.concatenate([np.reshape([*base.avoided, *base.reserve], (-1, 2)), self.avoided])
        for region, values in zip(regions, raw, strict=True):
            _mask_around(values, region.box, np.concatenate([self.reserve, self.avoided]))
        kept = _pixels_by_value(raw)
        left_out["pixels masked around hold-out and sample points"] = sum(before.values()) - sum(kept.values())
        tell_left_out(left_out)
        self.classes = list(kept)
        if not 2 <= len(self.classes) <= MODEL_CLASSES:
            raise InputError(
                f"The labels that fall on the images hold {len(self.classes)} classes ({listing(self.classes)}); "
                f"training needs 2 to {MODEL_CLASSES}. Check that they are classes, and lie over the images."
            )
        index = np.full(max(self.classes) + 2, IGNORE, np.uint8)
        index[self.classes] = np.arange(len(self.classes))
        self.labels = [index[values] for values in raw]
        self.validation = self._split_validation(rng)
        self.totals = np.sum([self.counts(labels) for labels in self.labels], axis=0)

    @property
    def digest(self) -> list[int]:
        """A checksum of each region's labels."""
        return [zlib.crc32(np.ascontiguousarray(labels).data) for labels in self.labels]

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """Count the pixels of each class in an array of class numbers."""
        return np.bincount(labels.ravel(), minlength=IGNORE + 1)[: len(self.classes)]

    def _is_in_base_footprint(self, number: int, col: int, row: int, side: int) -> bool:
        box = part(self.regions[number].box, col, row, side, side)
        if self._base_footprint.is_empty or box.crs is None:
            return False
        return self._base_footprint.intersects(outline_in(outline_of(box), crs_of(box), LONLAT))

    def _split_validation(self, rng: np.random.Generator) -> list[Block]:
        """Move whole blocks to validation, since neighbouring pixels are alike. Each class keeps 60% or more."""
        total = np.sum([self.counts(labels) for labels in self.labels], axis=0)
        side = int(np.clip(np.sqrt(sum(labels.size for labels in self.labels) / 100), 16, 256))
        corners = [
            (number, col, row)
            for number, labels in enumerate(self.labels)
            for row in range(0, labels.shape[0], side)
            for col in range(0, labels.shape[1], side)
        ]
        chosen: list[Block] = []
        taken = np.zeros_like(total)
        for number, col, row in rng.permutation(corners).tolist():
            labels = self.labels[number][row : row + side, col : col + side]
            after = taken + self.counts(labels)
            wanted = after.sum() > taken.sum() and (after <= 0.4 * total).all()
            if wanted and not self._is_in_base_footprint(number, col, row, side):
                chosen.append(Block(number, col, row, labels.copy()))
                labels[:] = IGNORE
                taken = after
            if taken.sum() >= _VALIDATION_SHARE * total.sum() or len(chosen) == _VALIDATION_BLOCKS:
                break
        return chosen


def _read_labels(region: TrainingRegion, read: LabelReader, left_out: Counter[str]) -> np.ndarray:
    values = disk_backed_zeros(region.box.shape, np.int16)
    for block in blocks(region.box, 1024):
        paste(read(block), values, *offset_in(block, region.box))
    inside = region.inside()
    no_data = np.isnan(region.values[0])
    labelled = values != UNLABELLED
    left_out["pixels of the images without a label, or within a margin"] += int((inside & ~no_data & ~labelled).sum())
    left_out["labelled pixels where the images have no data"] += int((inside & no_data & labelled).sum())
    values[no_data | ~inside] = UNLABELLED
    return values


def _pixels_by_value(labels: Sequence[np.ndarray]) -> dict[int, int]:
    """Return how many pixels each class has, in the order of their values."""
    counts: Counter[int] = Counter()
    for values in labels:
        counts.update(pd.Series(values.ravel(), copy=False).value_counts().to_dict())
    return {int(value): count for value, count in sorted(counts.items()) if value != UNLABELLED}


def _class_name(value: int, nomenclature: Nomenclature | None) -> str:
    category = next((c for c in nomenclature.classes if c.value == value), None) if nomenclature else None
    return " ".join(dict.fromkeys([category.code, category.label_en])) if category else f"class {value}"


def _labelled_part(region: TrainingRegion, labels: np.ndarray) -> TrainingRegion:
    """Cut a region's outline down to the squares that hold labels, since only those count in the footprint."""
    known = labels != UNLABELLED
    for axis in (0, 1):
        known = np.maximum.reduceat(known, np.arange(0, known.shape[axis], _FOOTPRINT_CELL), axis)
    found = shapes(known.astype(np.uint8), known, transform=region.box.affine @ Affine.scale(_FOOTPRINT_CELL))
    squares = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in found])
    return replace(region, outline=polygonal(region.outline.intersection(shapely.make_valid(squares))))


def _random_points(area: shapely.Geometry, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return points spread uniformly over an area given in degrees, in random order."""
    if area.is_empty or not count:
        return np.zeros((0, 2))
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(area))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    size = shapely.area(triangles) * np.cos(np.radians(corners[:, :, 1].mean(1)))
    chosen = corners[rng.choice(len(corners), count, p=size / size.sum())]
    return (chosen * rng.dirichlet(np.ones(3), count)[..., None]).sum(1).round(8)


def _extended(
    points: np.ndarray, area: shapely.Geometry, added: shapely.Geometry, rng: np.random.Generator
) -> np.ndarray:
    """Extend the hold-out points of an area to an added area, at the same density in both."""
    sizes = [float(hectares(shape, LONLAT)) if not shape.is_empty else 0 for shape in (area, added)]
    wanted = len(points) * sum(sizes) / sizes[0]
    share = min(1, _MAX_HOLD_OUT / max(wanted, 1))
    more = _random_points(added, round(share * (wanted - len(points))), rng)
    return rng.permutation(np.concatenate([points[: round(share * len(points))], more]))


def _mask_around(labels: np.ndarray, box: GeoBox, points: np.ndarray) -> None:
    """Remove the labels around some longitudes and latitudes, in place."""
    if box.crs is None or not len(points):
        return
    projected = shapely.get_coordinates(to_crs(shapely.points(points), LONLAT, crs_of(box)))
    hole = np.full((2 * _HOLD_OUT_RADIUS + 1,) * 2, UNLABELLED, labels.dtype)
    pixels = np.floor(np.column_stack(~box.affine @ (projected[:, 0], projected[:, 1])))
    near = ((pixels >= -_HOLD_OUT_RADIUS) & (pixels < np.array([box.width, box.height]) + _HOLD_OUT_RADIUS)).all(1)
    for col, row in pixels[near].astype(int).tolist():
        paste(hole, labels, col - _HOLD_OUT_RADIUS, row - _HOLD_OUT_RADIUS)
