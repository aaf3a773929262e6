"""Reading any raster onto any box of pixels."""

import math
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias, TypeVar

import numpy as np
import rasterio
import tenacity
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from eo_stats.core.access import Access, is_remote
from eo_stats.core.bands import band_name
from eo_stats.core.crs import recognise
from eo_stats.core.errors import InputError, SourceError, first_cause
from eo_stats.core.grid import part
from eo_stats.core.outages import PASSING_STATUSES, OutageError, is_down, outages
from eo_stats.core.resampling import resample, window_under

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
REMOTE_ATTEMPTS = 5
BACKOFF_SECONDS = 0.5
_MAX_OPEN = 400
# Not VRT and its like, with which a remote file could name a local one.
_REMOTE_DRIVERS = ["GTiff", "JP2OpenJPEG"]
_COLOURS = ("red", "green", "blue")

Dataset: TypeAlias = rasterio.io.DatasetReader
Result = TypeVar("Result")
#: Reads a window of a file as (bands, rows, columns), with 0 or NaN where there is no data.
Decode = Callable[[Dataset, Window], np.ndarray]

# A file without a CRS gets its own message, where that matters.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
# rasterio 1.4 multiplies transforms with `*`, which affine 3 means to retire.
warnings.filterwarnings("ignore", message="Use `@` matmul", module="rasterio|odc")


@dataclass
class _Handle:
    lock: threading.Lock = field(default_factory=threading.Lock)
    dataset: Dataset | None = None

    def close(self) -> None:
        if self.dataset is not None:
            self.dataset.close()
            self.dataset = None


class Reader:
    """Keeps files open for several threads, and retries a remote file that fails."""

    def __init__(self, access: Access | None = None) -> None:
        self.access = access or Access()
        self._handles: OrderedDict[str, _Handle] = OrderedDict()
        self._boxes: dict[str, GeoBox] = {}
        self._companions: dict[str, bool] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for handle in self._handles.values():
            with handle.lock:
                handle.close()

    def use(self, href: str, work: Callable[[Dataset], Result]) -> Result:
        """Call `work` on an open file. A failure names the file; it is never read as missing data."""
        if href not in self._companions:
            self._companions[href] = self.access.prepare(href)
        if not is_remote(href) and not Path(href).is_file():
            raise InputError(f"{href} does not exist. Check the path.")
        return (
            outages.ride_out(href, lambda: self._retried(href, work)) if is_remote(href) else self._retried(href, work)
        )

    def _retried(self, href: str, work: Callable[[Dataset], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((RasterioError, CPLE_BaseError)),
            stop=tenacity.stop_after_attempt(REMOTE_ATTEMPTS if is_remote(href) else 1),
            wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            result = retrying(self._attempt, href, work)
        except (RasterioError, CPLE_BaseError) as error:
            fault = f"{href} could not be read as a raster: {first_cause(error)}."
            if is_remote(href):
                if outages.awaits(href) and self._is_down(href):
                    raise OutageError(f"{fault} Its service has stopped answering; run again later.") from None
                raise SourceError(f"{fault} It was tried {REMOTE_ATTEMPTS} times; run again later.") from None
            raise InputError(f"{fault} Replace the file with a whole copy.") from None
        if is_remote(href):
            outages.answered(href)
        return result

    def _is_down(self, href: str) -> bool:
        """Ask for a file's first byte: GDAL's error for a block is the same in an outage as in a damaged file."""
        if href.startswith("s3://"):
            try:
                self.access.filesystem.cat_file(href, 0, 1)
            except (FileNotFoundError, PermissionError):
                return False
            except Exception as error:  # s3fs lets botocore's own errors through
                answer = getattr(error.__cause__ or error, "response", None) or {}
                return answer.get("ResponseMetadata", {}).get("HTTPStatusCode") in (None, *PASSING_STATUSES)
            return False
        return is_down(self.access.sign(href) if self.access.sign else href)

    def box(self, href: str, crs: str | None = None) -> GeoBox:
        """Return a file's pixels. `crs` stands in for one that the file lacks."""
        if href not in self._boxes:
            self._boxes[href] = self.use(href, lambda dataset: box_of(dataset, href, crs))
        return self._boxes[href]

    def read(
        self,
        href: str,
        target: GeoBox,
        decode: Decode,
        *,
        source: GeoBox | None = None,
        margin: int = 0,
        method: str = "auto",
    ) -> np.ndarray | None:
        """Read a file onto a box of pixels, or return None if it lies elsewhere.

        Args:
            href: The file.
            target: The pixels wanted.
            decode: Reads a window and marks missing data.
            source: The file's pixels, if they are not the ones that it states.
            margin: Extra pixels of the file that `decode` needs around the window.
            method: See `resample`.
        """
        source = source or self.box(href)
        window = window_under(target, source, margin)
        if window is None:
            return None
        values = self.use(href, lambda dataset: decode(dataset, window))
        return resample(values, part(source, *window.flatten()), target, method)

    def _attempt(self, href: str, work: Callable[[Dataset], Result]) -> Result:
        with self._held(href) as handle, self.access.env(href, self._companions[href]):
            try:
                if handle.dataset is None:
                    drivers = _REMOTE_DRIVERS if is_remote(href) else None
                    handle.dataset = Dataset(self.access.gdal_path(href), driver=drivers, sharing=False)
                return work(handle.dataset)
            except (RasterioError, CPLE_BaseError):
                handle.close()
                raise

    @contextmanager
    def _held(self, href: str) -> Iterator[_Handle]:
        with self._lock:
            handle = self._handles.setdefault(href, _Handle())
            self._handles.move_to_end(href)
            if len(self._handles) > _MAX_OPEN:
                name, oldest = next(iter(self._handles.items()))
                if oldest.lock.acquire(blocking=False):
                    oldest.close()
                    del self._handles[name]
                    oldest.lock.release()
        with handle.lock:
            yield handle


def values_at(
    reader: Reader, href: str, box: GeoBox, places: np.ndarray, decode: Decode
) -> tuple[np.ndarray, np.ndarray]:
    """Return which of some places, as rows of x and y, fall in a file, and their values as (places, bands)."""
    pixels = np.floor(np.column_stack(~box.affine @ (places[:, 0], places[:, 1])) + 1e-6)
    inside = np.flatnonzero(((pixels >= 0) & (pixels < (box.width, box.height))).all(1))
    # In the order of the file's blocks, so that each is decoded once.
    inside = inside[np.lexsort((pixels[inside, 0] // 512, pixels[inside, 1] // 512))]
    windows = [Window(col, row, 1, 1) for col, row in pixels[inside].astype(int).tolist()]
    if not windows:
        return inside, np.zeros((0, 1))
    return inside, np.array(reader.use(href, lambda dataset: [decode(dataset, window)[:, 0, 0] for window in windows]))


def box_of(dataset: Dataset, name: str, crs: str | None = None) -> GeoBox:
    """Return the pixels of an open file, which must be placed on Earth."""
    known = recognise(dataset.crs or crs, name, "Assign it, for example with `rio edit-info --crs EPSG:2154`.")
    if dataset.transform.is_identity:
        raise InputError(f"{name} has a CRS but no position. Georeference it, or export it again.")
    return GeoBox(dataset.shape, dataset.transform, known)


def band_names(dataset: Dataset) -> list[str]:
    """Return the name of each band, or an empty text where the file gives none."""
    colours = [colour.name if colour.name in _COLOURS else "" for colour in dataset.colorinterp]
    named = zip(dataset.descriptions, colours, strict=True)
    names = [band_name(description or colour) for description, colour in named]
    if not any(dataset.descriptions) and dataset.count in (3, 4) and set(dataset.dtypes) == {"uint8"}:
        # The convention for aerial pictures, whose fourth band is infrared unless it is transparency.
        names = names[:3] if all(names[:3]) else list(_COLOURS)
        names += ["" if has_alpha(dataset) else "nir"] * (dataset.count - 3)
    return names


def missing(dataset: Dataset, window: Window, values: np.ndarray, nodata: float | None = None) -> np.ndarray:
    """Return where a window that has just been read holds no data, as (rows, columns).

    An 8-bit picture is missing where every band is at the nodata value, since one band alone
    reaches 0 or 255 on real ground. Other data is missing where any band is.
    """
    nodata = dataset.nodata if nodata is None else nodata
    absent = np.zeros(values.shape[1:], bool)
    if nodata is not None and not math.isnan(nodata):
        equal = values == (int(nodata) if values.dtype.kind != "f" else nodata)
        absent = equal.all(axis=0) if values.dtype == np.uint8 else equal.any(axis=0)
    if values.dtype.kind == "f":
        absent |= ~np.isfinite(values).all(axis=0)
    flags = dataset.mask_flag_enums[0]
    if MaskFlags.per_dataset in flags and (MaskFlags.alpha not in flags or has_alpha(dataset)):
        absent |= dataset.read_masks(1, window=window) == 0
    return absent


def has_alpha(dataset: Dataset) -> bool:
    """Tell a real transparency band from an infrared band that GDAL took for one."""
    if dataset.colorinterp[-1].name != "alpha" or (dataset.descriptions[-1] or "alpha").lower() != "alpha":
        return False
    sample = dataset.read(dataset.count, out_shape=(min(dataset.height, 64), min(dataset.width, 64)))
    return bool(2 * np.count_nonzero(sample == np.iinfo(sample.dtype).max) >= np.count_nonzero(sample))
