"""Majority vote by parcel: all the pixels of a parcel get its commonest class."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.inference_maps import NO_PERCENT, Piece


def by_parcel(parts: Iterable[Piece], parcels: np.ndarray, card: ImageCard) -> Iterator[Piece]:
    """Yield a map again, with each parcel in its majority class. Its class probabilities become the vote shares.

    Args:
        parts: The map, which must cover the parcels whole. It waits on disk until all are counted.
        parcels: Polygons in the map's CRS. Where they overlap, the smaller one counts.
        card: The model's.
    """
    parcels = parcels[np.argsort(-shapely.area(parcels), kind="stable")]
    tree = shapely.STRtree(parcels)
    values = np.array([int(value) for value in card.classes])
    output_of = np.zeros(values.max() + 1, int)
    output_of[values] = np.arange(len(values))
    votes = np.zeros((len(parcels), len(values)), np.int64)
    boxes = list[GeoBox]()
    with tempfile.TemporaryFile() as spool:
        for piece in parts:
            near = np.sort(tree.query(outline_of(piece.box)))
            shapes = zip(parcels[near], near.tolist(), strict=True)
            parcel_index = rasterize(shapes, piece.box.shape, -1, transform=piece.box.affine, dtype="int32")
            parcel_index[piece.confidence == NO_PERCENT] = -1
            np.add.at(votes, (parcel_index[parcel_index >= 0], output_of[piece.classes[parcel_index >= 0]]), 1)
            boxes.append(piece.box)
            for array in (parcel_index, piece.classes, piece.confidence, piece.percent):
                np.save(spool, array)
        shares = (100 * votes / votes.sum(1, keepdims=True).clip(1)).round().astype(np.uint8)
        winners = values[votes.argmax(1)]
        winning_shares = shares.max(1)
        spool.seek(0)
        for box in boxes:
            parcel_index, classes, confidence, percent = (np.load(spool) for _ in range(4))
            inside = parcel_index >= 0
            classes[inside] = winners[parcel_index[inside]]
            confidence[inside] = winning_shares[parcel_index[inside]]
            percent[:, inside] = shares[parcel_index[inside]].T[: len(percent)]
            yield Piece(box, classes, confidence, percent)
