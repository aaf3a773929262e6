"""Class maps from a segmentation network."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core.nomenclatures import Nomenclature, default_colour
from eo_stats.earth.geo.cogs import Band, RasterProfile, cog
from eo_stats.earth.geo.grid import offset_in, part, paste
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.sliding_window import predict_windows
from eo_stats.ml.inference import Runner

Read = Callable[[GeoBox], np.ndarray]
#: The nodata value of confidences and class probabilities, which are stored in percent.
NO_PERCENT = 255


@dataclass(frozen=True)
class Piece:
    """The prediction for one window of a map.

    Attributes:
        box: Its pixel grid.
        classes: The class values, as (rows, columns).
        confidence: The probability of the predicted class in percent, as (rows, columns).
        percent: The class probabilities in percent, as (classes, rows, columns); no class if they were not asked
            for.
    """

    box: GeoBox
    classes: np.ndarray
    confidence: np.ndarray
    percent: np.ndarray


def class_layout(card: ImageCard, nomenclature: Nomenclature | None = None) -> RasterProfile:
    """Return the data type, nodata value and colour table of a model's class maps."""
    values = [int(value) for value in card.classes]
    dtype = "uint8" if max(values) < 255 else "uint16"
    known = {category.value: category.colour for category in (nomenclature.classes if nomenclature else card.legend)}
    colours = {value: known.get(value, default_colour(index)) for index, value in enumerate(values)}
    table = {value: tuple(bytes.fromhex(colour[1:])) for value, colour in colours.items()}
    return RasterProfile([Band("class")], dtype, np.iinfo(dtype).max if 0 in values else 0, table)  # type: ignore[arg-type]


def pieces(runner: Runner, read: Read, box: GeoBox, *, whole_image: bool = True, doing: str = "") -> Iterator[Piece]:
    """Predict the map of a grid, window by window, leaving out windows without data. See `predict_windows`."""
    profile = class_layout(runner.network.card)
    values = np.array([int(value) for value in runner.network.card.classes], profile.dtype)
    for window, results in predict_windows(runner, read, box, whole_image=whole_image, doing=doing):
        index, confidence, percent = (result[..., *window.inner] for result in results)
        classes = values[index]
        no_data = ~window.valid[window.inner]
        if no_data.any():
            classes[no_data] = profile.nodata
            confidence[no_data] = NO_PERCENT
            percent[:, no_data] = NO_PERCENT
        yield Piece(window.core, classes, confidence, percent)


def classify(runner: Runner, read: Read, box: GeoBox) -> np.ndarray:
    """Predict the class values of a grid that fits in memory, as (rows, columns)."""
    profile = class_layout(runner.network.card)
    result = np.full(box.shape, profile.nodata, profile.dtype)
    for piece in pieces(runner, read, box):
        paste(piece.classes, result, *offset_in(piece.box, box))
    return result


def _within(piece: Piece, box: GeoBox) -> Piece:
    """Cut off what lies outside a box."""
    col, row = offset_in(box, piece.box)
    cols = slice(max(col, 0), max(col + box.width, 0))
    rows = slice(max(row, 0), max(row + box.height, 0))
    classes, confidence, percent = (
        values[..., rows, cols] for values in (piece.classes, piece.confidence, piece.percent)
    )
    return Piece(part(piece.box, cols.start, rows.start, *classes.shape[::-1]), classes, confidence, percent)


def _probability_layout(card: ImageCard) -> RasterProfile:
    return RasterProfile([Band(code, 0.01) for code in card.codes], "uint8", NO_PERCENT)


def write_probabilities(parts: Iterator[Piece], box: GeoBox, card: ImageCard, path: Path) -> None:
    """Write the class probabilities alone. See `write_map`."""
    with cog(path, box, _probability_layout(card)) as file:
        for piece in (_within(piece, box) for piece in parts):
            if piece.classes.size:
                file.write(piece.percent, piece.box)


def write_map(
    parts: Iterator[Piece],
    box: GeoBox,
    card: ImageCard,
    nomenclature: Nomenclature | None,
    classes: Path,
    confidence: Path,
    probabilities: Path | None = None,
) -> None:
    """Write a predicted map as Cloud-Optimised GeoTIFFs.

    Args:
        parts: The map's windows. What lies outside `box` is dropped.
        box: The pixel grid of the files.
        card: The model's.
        nomenclature: Gives the colours, instead of the card's legend.
        classes: The file for the class values.
        confidence: The file for the probability of the predicted class.
        probabilities: The file for all the class probabilities, one band each, if it is wanted.
    """
    with ExitStack() as stack:
        class_file = stack.enter_context(cog(classes, box, class_layout(card, nomenclature)))
        confidence_file = stack.enter_context(
            cog(confidence, box, RasterProfile([Band("confidence", 0.01)], "uint8", NO_PERCENT))
        )
        probability_file = probabilities and stack.enter_context(cog(probabilities, box, _probability_layout(card)))
        for piece in (_within(piece, box) for piece in parts):
            if not piece.classes.size:
                continue
            class_file.write(piece.classes[None], piece.box)
            confidence_file.write(piece.confidence[None], piece.box)
            if probability_file:
                probability_file.write(piece.percent, piece.box)
