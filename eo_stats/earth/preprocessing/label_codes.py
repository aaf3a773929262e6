"""What the pixels of a raster of labels hold: a code in one band, or a colour in three."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eo_stats.core.errors import InputError, listing
from eo_stats.core.limits import MODEL_CLASSES
from eo_stats.core.nomenclatures import LARGEST_VALUE, Category, Nomenclature
from eo_stats.core.text import fold
from eo_stats.earth.geo.grid import blocks
from eo_stats.earth.geo.pixels import marked_missing
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.geo.resampling import window_under

BLACK = "#000000"
_CLASS_BANDS = ("label", "labels", "class", "classes", "classification")
# Bands with other names, such as years, are several maps and not the colours of one.
_COLOUR_BAND = re.compile(r"((vis.)?(red|green|blue)|rouge|vert|bleu|[rgb]|[a-z]+[ _]?[123])?")


@dataclass(frozen=True)
class Codes:
    """A window of a raster of labels.

    Attributes:
        texts: Each distinct code, written as a number or as `#rrggbb`.
        indices: Shape (rows, columns): each pixel's index in `texts`, or `len(texts)` where there is no data.
    """

    texts: list[str]
    indices: np.ndarray


def read_codes(dataset: Dataset, window: Window) -> Codes:
    """Read the codes or colours in a window of a label raster.

    Raises:
        InputError: If the raster has JPEG compression, no band of classes, or too many colours to be classes.
    """
    raw = dataset.read(_class_bands(dataset), window=window)
    valid = ~marked_missing(dataset, window, raw)
    coloured = len(raw) == 3
    numbers = np.tensordot([1 << 16, 1 << 8, 1], raw, 1) if coloured else raw[0]
    valid_indices, distinct = pd.factorize(numbers[valid])
    indices = np.full(valid.shape, len(distinct), np.int32)
    indices[valid] = valid_indices
    if coloured and len(distinct) > LARGEST_VALUE:
        raise _not_classes(dataset.name)
    # Every digit counts: codes such as HCAT's have ten.
    return Codes([f"#{n:06x}" if coloured else np.format_float_positional(n, trim="-") for n in distinct], indices)


def _class_bands(dataset: Dataset) -> list[int]:
    if dataset.driver == "JPEG" or "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "").split():
        raise InputError(
            f"{dataset.name} has JPEG compression, which blends the codes and the colours of classes. "
            "Export the labels again without it, for example as PNG."
        )
    names = [fold(name or "") for name in dataset.descriptions]
    count = dataset.count - (dataset.count in (2, 4) and dataset.colorinterp[-1].name == "alpha")
    named = [index for index, name in enumerate(names, 1) if name in _CLASS_BANDS]
    if count == 1 or len(named) == 1:
        return named[:1] or [1]
    if count == 3 and dataset.dtypes[0] == "uint8" and all(map(_COLOUR_BAND.fullmatch, names[:3])):
        return [1, 2, 3]
    raise InputError(
        f"{dataset.name} has {dataset.count} bands of {dataset.dtypes[0]} (names: {listing(filter(None, names))}). "
        "Labels are one band of codes, or a colour for each class in red, green and blue bands of 8 bits. "
        "Save the band of classes alone, or name it 'label'."
    )


def _not_classes(name: str) -> InputError:
    return InputError(
        f"{name} has more than {MODEL_CLASSES} colours, so they are not classes. Give labels, not a photograph; "
        "save them without JPEG compression or smoothing, which blend colours."
    )


def codes_under(reader: Reader, href: str, source: GeoBox, box: GeoBox) -> set[str]:
    """Return the distinct codes of the raster `href`, whose grid is `source`, within the grid `box`.

    Reading stops once there are too many codes for them to be classes.
    """
    found: set[str] = set()
    for block in blocks(box, 1024):
        if len(found) <= LARGEST_VALUE and (window := window_under(block, source)):
            found.update(reader.use(href, lambda dataset, window=window: read_codes(dataset, window)).texts)  # type: ignore[misc]
    return found


def legend_of_colours(colours: Iterable[str], owner: str) -> Nomenclature:
    """Return a nomenclature with a class for each `#rrggbb` colour. `owner` names the labels in messages.

    Raises:
        InputError: If there are too many colours, or plain codes among them.
    """
    ordered = sorted(colours)
    if len(ordered) > MODEL_CLASSES:
        raise _not_classes(owner)
    if codes := [text for text in ordered if not text.startswith("#")]:
        raise InputError(
            f"{owner} mix colours and codes such as {listing(codes, 3)}. Name a nomenclature that gives each colour."
        )
    classes = (Category(colour, colour, colour, value, colour) for value, colour in enumerate(ordered, 1))
    return Nomenclature("colours", tuple(classes), values_stated=True)
