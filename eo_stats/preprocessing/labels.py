"""Land-cover labels from rasters, polygons or points, on any pixels or at any places."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize
from rasterio.windows import Window

from eo_stats.core.crosswalks import Crosswalk
from eo_stats.core.crs import metres_per_unit, to_crs
from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.grid import crs_of, outline_of, part
from eo_stats.core.names import code_key
from eo_stats.core.nomenclatures import LARGEST_VALUE, Nomenclature
from eo_stats.core.rasters import Dataset, Reader, missing, values_at
from eo_stats.core.vectors import in_crs, text_column

UNLABELLED = -1


class Labels(Protocol):
    """Class values, with `UNLABELLED` where there is none."""

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the class of each pixel of a box."""

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class at each place."""


class RasterLabels:
    """Rasters of class values. 0 is unlabelled, unless it is a class of the nomenclature."""

    def __init__(
        self,
        hrefs: Sequence[str],
        reader: Reader,
        nomenclature: Nomenclature | None = None,
        crs: str | None = None,
        crosswalk: Crosswalk | None = None,
    ) -> None:
        self._reader, self._nomenclature, self._crosswalk = reader, nomenclature, crosswalk
        self._boxes = {href: reader.box(href, crs) for href in hrefs}

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the commonest class in each pixel of a box."""
        result = np.zeros(box.shape, np.int16)
        for href, source in self._boxes.items():
            values = self._reader.read(href, box, self._decode, source=source, method="classes")
            if values is not None:
                np.copyto(result, values[0], where=result == 0)
        return result - 1

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class at each place."""
        result = np.zeros(len(x), np.int16)
        for href, source in self._boxes.items():
            placed = shapely.get_coordinates(to_crs(shapely.points(x, y), crs, crs_of(source)))
            inside, values = values_at(self._reader, href, source, placed, self._decode)
            result[inside] = np.where(result[inside] == 0, values[:, 0], result[inside]) if len(inside) else 0
        return result - 1

    def _decode(self, dataset: Dataset, window: Window) -> np.ndarray:
        """Return values plus one, so that 0 can mean no data."""
        raw = dataset.read([1], window=window)
        if self._crosswalk:
            places, codes = pd.factorize(raw.ravel(), use_na_sentinel=False)
            # Every digit counts: codes such as HCAT's have ten.
            converted = (self._crosswalk.value(np.format_float_positional(code, trim="-")) for code in codes)
            values = np.array([UNLABELLED if value is None else value for value in converted], np.int16)
            return (values[places].reshape(raw.shape) + 1) * ~missing(dataset, window, raw)
        legend = self._nomenclature.code_of_value if self._nomenclature else None
        # Without a legend, 0 is a class only if the file names another value as nodata.
        zero_is_class = 0 in legend if legend else dataset.nodata is not None
        known = ~missing(dataset, window, raw)[None] & ((raw != 0) | zero_is_class)
        small = raw.dtype.kind == "u" and raw.itemsize < 4
        found = np.flatnonzero(np.bincount(raw[known])) if small else np.unique(raw[known])
        wrong = [v for v in found.tolist() if (v not in legend if legend else v % 1 or not 0 <= v <= LARGEST_VALUE)]
        if wrong:
            named = self._nomenclature
            what = f"a class of {named.name}" if named else f"a whole number up to {LARGEST_VALUE}"
            raise InputError(
                f"{dataset.name} holds the value {listing(wrong, 4)}, which is not {what}. "
                "Correct the raster or the nomenclature, or declare the value as the file's nodata."
            )
        return np.where(known, raw, 0).astype(np.int16) + known


class VectorLabels:
    """Polygons or points with a column of classes. Where they overlap, the smaller one counts."""

    def __init__(
        self,
        features: gpd.GeoDataFrame,
        column: str,
        owner: str,
        nomenclature: Nomenclature | None = None,
        crosswalk: Crosswalk | None = None,
    ) -> None:
        texts = text_column(features, column, owner)
        if crosswalk:
            value_of = {text: crosswalk.value(text) for text in texts.unique()}
        else:
            value_of = {text: _value(text, column, owner, nomenclature) for text in texts.unique() if text}
        valued = gpd.GeoDataFrame({"value": texts.map(value_of).astype(float)}, geometry=features.geometry).dropna()
        self._features = valued.iloc[np.argsort(-shapely.area(valued.geometry.to_numpy()), kind="stable")]
        self._by_crs: dict[str, gpd.GeoDataFrame] = {}

    def _in(self, crs: str) -> gpd.GeoDataFrame:
        if crs not in self._by_crs:
            self._by_crs[crs] = in_crs(self._features, crs)
        return self._by_crs[crs]

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the class at the centre of each pixel of a box."""
        features = self._in(crs_of(box))
        near = features.iloc[np.sort(features.sindex.query(outline_of(box)))]
        shapes = zip(near.geometry, near["value"].astype(int), strict=True)
        return rasterize(shapes, box.shape, UNLABELLED, transform=box.affine, dtype="int16")

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class at each place."""
        features = self._in(crs)
        place, feature = features.sindex.query(shapely.points(x, y), "intersects")
        last = np.full(len(x), -1)
        np.maximum.at(last, place, feature)
        return np.append(features["value"].to_numpy(), UNLABELLED)[last].astype(np.int16)


def layered(layers: Sequence[tuple[Labels, float]], box: GeoBox) -> np.ndarray:
    """Return the classes of a box from several layers, each over those before it.

    Args:
        layers: Each with the metres along the edges of its classes that are too doubtful to learn from.
        box: The pixels.
    """
    result = np.full(box.shape, UNLABELLED, np.int16)
    pixel = abs(box.affine.a) * metres_per_unit(crs_of(box), *outline_of(box).centroid.coords[0])
    for labels, metres in layers:
        margin = round(metres / pixel)
        values = labels.on(part(box, -margin, -margin, box.width + 2 * margin, box.height + 2 * margin))
        if margin:
            mixed = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((2 * margin + 1,) * 2, np.uint8)) != 0
            values = np.where(mixed, UNLABELLED, values)[margin:-margin, margin:-margin]
        np.copyto(result, values, where=values != UNLABELLED)
    return result


def _value(text: str, column: str, owner: str, nomenclature: Nomenclature | None) -> int:
    if nomenclature is None:
        if not code_key(text).isdigit() or int(code_key(text)) > LARGEST_VALUE:
            raise InputError(f"{owner}: {column} '{text}' is not a class number. Use numbers, or name a nomenclature.")
        return int(code_key(text))
    codes = {code_key(spelling): code for spelling, code in nomenclature.spellings.items()}
    if code_key(text) not in codes:
        hint = suggest(text, nomenclature.codes if text.isdigit() else nomenclature.spellings)
        raise InputError(f"{owner}: {column} '{text}' is not a class of {nomenclature.name}. {hint}")
    return nomenclature.classes[nomenclature.codes.index(codes[code_key(text)])].value
