"""Land-cover labels from rasters, polygons or points, read onto any grid or at any points."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

import cv2
import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize
from rasterio.windows import Window

from eo_stats.core.crosswalks import Crosswalk
from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.nomenclatures import LARGEST_VALUE, Nomenclature
from eo_stats.core.text import code_key
from eo_stats.earth.geo.crs import metres_per_unit, to_crs
from eo_stats.earth.geo.grid import crs_of, outline_of, part
from eo_stats.earth.geo.rasters import Dataset, Reader, values_at
from eo_stats.earth.geo.vectors import in_crs, text_column
from eo_stats.earth.preprocessing.label_codes import BLACK, read_codes

UNLABELLED = -1
#: The key of `Labels.tally` for what gave a class.
USED = ""
_NO_DATA = "pixels that the file marks as without data"
_ZERO = "pixels of {}, which is taken as unlabelled. If it is a class, list it in a nomenclature"
_UNCONVERTED = "{} whose code has no class in the crosswalk"


class Labels(Protocol):
    """Class values, with `UNLABELLED` where there is none."""

    name: str

    def tally(self) -> Counter[str]:
        """Count the pixels or features read so far, by the reason why they were left out, or under `USED`."""

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the class value of each pixel of a grid, as int16 (rows, columns)."""

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class value at each point, whose coordinates are in `crs`."""


class RasterLabels:
    """Rasters of class values or of colours. 0 and black are unlabelled, unless they are known to be a class."""

    def __init__(
        self,
        hrefs: Sequence[str],
        reader: Reader,
        nomenclature: Nomenclature | None = None,
        crs: str | None = None,
        crosswalk: Crosswalk | None = None,
        *,
        pixels: GeoBox | None = None,
        zero_is_class: bool = False,
    ) -> None:
        """Open the files.

        Args:
            hrefs: The files. Where they overlap, the first counts.
            reader: Opens them.
            nomenclature: Gives each class's value and colour.
            crs: The CRS to assume if the files have none.
            crosswalk: Converts their codes, or their colours written as `#rrggbb`.
            pixels: Their pixel grid, if they are not georeferenced.
            zero_is_class: Whether 0 is a class although there is no nomenclature.
        """
        self.name = listing(hrefs, 1)
        self._reader = reader
        self._nomenclature = nomenclature
        self._crosswalk = crosswalk
        self._boxes = {href: pixels or reader.box(href, crs) for href in hrefs}
        self._zero_is_class = zero_is_class
        self._tally: Counter[str] = Counter()

    def tally(self) -> Counter[str]:
        """Count the files' pixels that have been read, as `Labels.tally` does."""
        return self._tally

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the majority class in each pixel of a grid, as (rows, columns)."""
        result = np.zeros(box.shape, np.int16)
        for href, source in self._boxes.items():
            values = self._reader.read(href, box, self._decode, source=source, method="classes")
            if values is not None:
                np.copyto(result, values[0], where=result == 0)
        return result - 1

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class value at each point, whose coordinates are in `crs`."""
        result = np.zeros(len(x), np.int16)
        for href, source in self._boxes.items():
            points = shapely.get_coordinates(to_crs(shapely.points(x, y), crs, crs_of(source)))
            inside, values = values_at(self._reader, href, source, points, self._decode)
            result[inside] = np.where(result[inside] == 0, values[:, 0], result[inside]) if len(inside) else 0
        return result - 1

    def _decode(self, dataset: Dataset, window: Window) -> np.ndarray:
        """Return values plus one, so that 0 can mean no data."""
        codes = read_codes(dataset, window)
        meanings = [self._meaning(code, dataset) for code in codes.texts]
        if wrong := [code for code, meaning in zip(codes.texts, meanings, strict=True) if meaning is None]:
            raise self._unknown(sorted(wrong), dataset.name)
        meanings.append(_NO_DATA)
        counts = np.bincount(codes.indices.ravel(), minlength=len(meanings))
        for meaning, count in zip(meanings, counts.tolist(), strict=True):
            self._tally[meaning if isinstance(meaning, str) else USED] += count
        values = [meaning + 1 if isinstance(meaning, int) else 0 for meaning in meanings]
        return np.array(values, np.int16)[codes.indices][None]

    def _meaning(self, code: str, dataset: Dataset) -> int | str | None:
        """Return a code's class value, or why it has none; None if the code is wrong."""
        if self._crosswalk:
            value = self._crosswalk.value(code)
            return _UNCONVERTED.format("pixels") if value is None else value
        classes = self._nomenclature.classes if self._nomenclature else ()
        if code.startswith("#"):
            if matching := [category.value for category in classes if category.colour.lower() == code]:
                return matching[0] if len(matching) == 1 else None
            if code[1:] != code[1:3] * 3:
                return None
            if code == BLACK and all(category.value for category in classes):
                return _ZERO.format("black")
            code = str(int(code[1:3], 16))  # a band of codes that was saved as a grey image
        if not code.isdigit() or int(code) > LARGEST_VALUE:
            return None
        if self._nomenclature and int(code) in self._nomenclature.code_of_value:
            return int(code)
        # Without a legend, 0 is a class if the file names another value as nodata.
        if code == "0" and (classes or not (self._zero_is_class or dataset.nodata is not None)):
            return _ZERO.format(0)
        return None if classes else int(code)

    def _unknown(self, codes: list[str], name: str) -> InputError:
        named = self._nomenclature
        if codes[0].startswith("#"):
            return InputError(
                f"{name} holds the colour {listing(codes, 6)}, which is not that of one class"
                f"{f' of {named.name}' if named else ''}. Give each class its own in the nomenclature's column "
                "'colour', or give a crosswalk whose codes are the colours."
            )
        what = f"a class of {named.name}" if named else f"a whole number up to {LARGEST_VALUE}"
        return InputError(
            f"{name} holds the value {listing(codes, 4)}, which is not {what}. "
            "Correct the raster or the nomenclature, or declare the value as the file's nodata."
        )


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
        """Convert the features' codes to class values.

        Args:
            features: The polygons or points.
            column: The attribute that holds the class.
            owner: The file's name, for messages.
            nomenclature: Gives each code's value. Without one, the codes must be whole numbers.
            crosswalk: Converts the codes instead. Features whose code it lacks are left out.

        Raises:
            InputError: If the column is missing or, without a crosswalk, holds a code that is not a class.
        """
        texts = text_column(features, column, owner)
        if crosswalk:
            value_of = {text: crosswalk.value(text) for text in texts.unique()}
        else:
            value_of = {text: _value(text, column, owner, nomenclature) for text in texts.unique() if text}
        valued = gpd.GeoDataFrame({"value": texts.map(value_of).astype(float)}, geometry=features.geometry).dropna()
        self._features = valued.iloc[np.argsort(-shapely.area(valued.geometry.to_numpy()), kind="stable")]
        self._by_crs: dict[str, gpd.GeoDataFrame] = {}
        self.name = owner
        reason = _UNCONVERTED.format("features") if crosswalk else f"features with nothing in the column '{column}'"
        self._unvalued = Counter({reason: len(features) - len(valued)})
        self._used = np.zeros(len(valued), bool)

    def tally(self) -> Counter[str]:
        """Count the features, as `Labels.tally` does."""
        used = int(self._used.sum())
        return self._unvalued + Counter({USED: used, "features outside the images": len(self._used) - used})

    def _in(self, crs: str) -> gpd.GeoDataFrame:
        if crs not in self._by_crs:
            self._by_crs[crs] = in_crs(self._features, crs)
        return self._by_crs[crs]

    def on(self, box: GeoBox) -> np.ndarray:
        """Return the class at the centre of each pixel of a grid, as (rows, columns)."""
        features = self._in(crs_of(box))
        indices = np.sort(features.sindex.query(outline_of(box)))
        self._used[indices] = True
        near = features.iloc[indices]
        shapes = zip(near.geometry, near["value"].astype(int), strict=True)
        return rasterize(shapes, box.shape, UNLABELLED, transform=box.affine, dtype="int16")

    def at(self, x: np.ndarray, y: np.ndarray, crs: str) -> np.ndarray:
        """Return the class value at each point, whose coordinates are in `crs`."""
        features = self._in(crs)
        point, feature = features.sindex.query(shapely.points(x, y), "intersects")
        last = np.full(len(x), -1)
        np.maximum.at(last, point, feature)
        return np.append(features["value"].to_numpy(), UNLABELLED)[last].astype(np.int16)


def layered(layers: Sequence[tuple[Labels, float]], box: GeoBox) -> np.ndarray:
    """Read several layers of labels onto a grid, each over those before it.

    Args:
        layers: Each with a margin in metres, which is left unlabelled along the boundaries of its classes.
        box: The grid.

    Returns:
        The class values as (rows, columns), with `UNLABELLED` where no layer has one.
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
