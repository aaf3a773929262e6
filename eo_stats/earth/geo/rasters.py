"""Reading any raster onto any pixel grid."""

import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
import tenacity
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from eo_stats.core import archives
from eo_stats.core.access import Access, is_remote
from eo_stats.core.companions import world_file_endings
from eo_stats.core.errors import InputError, SourceError, first_cause
from eo_stats.core.outages import PASSING_STATUSES, OutageError, is_down, outages
from eo_stats.earth.geo.crs import recognise
from eo_stats.earth.geo.gdal import RASTER_ERRORS, gdal_env, gdal_path
from eo_stats.earth.geo.grid import part, pixels_at
from eo_stats.earth.geo.resampling import resample, window_under

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
PICTURE_SUFFIXES = (*RASTER_SUFFIXES, ".png", ".jpg", ".jpeg")
REMOTE_ATTEMPTS = 5
BACKOFF_SECONDS = 0.5
_MAX_OPEN = 400
# Not VRT and its like, with which a remote file could name a local one.
_REMOTE_DRIVERS = ["GTiff", "JP2OpenJPEG"]
_OWN_REMOTE_DRIVERS = [*_REMOTE_DRIVERS, "PNG", "JPEG"]

type Dataset = rasterio.io.DatasetReader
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

    def use[Result](self, href: str, work: Callable[[Dataset], Result]) -> Result:
        """Call `work` on an open file. A failure names the file; it is never read as missing data."""
        if href not in self._companions:
            self._companions[href] = self.access.prepare(href)
        if not is_remote(href) and not Path(archives.split(href)[0]).is_file():
            raise InputError(f"{href} does not exist. Check the path.")
        return (
            outages.ride_out(href, lambda: self._retried(href, work)) if is_remote(href) else self._retried(href, work)
        )

    def _retried[Result](self, href: str, work: Callable[[Dataset], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RASTER_ERRORS),
            stop=tenacity.stop_after_attempt(REMOTE_ATTEMPTS if is_remote(href) else 1),
            wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            result = retrying(self._attempt, href, work)
        except RASTER_ERRORS as error:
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
                self.access.filesystem.cat_file(archives.split(href)[0], 0, 1)
            except FileNotFoundError, PermissionError:
                return False
            except Exception as error:  # s3fs lets botocore's own errors through
                answer = getattr(error.__cause__ or error, "response", None) or {}
                return answer.get("ResponseMetadata", {}).get("HTTPStatusCode") in (None, *PASSING_STATUSES)
            return False
        return is_down(self.access.sign(href) if self.access.sign else href)

    def box(self, href: str, crs: str | None = None) -> GeoBox:
        """Return a file's pixel grid. `crs` stands in for one that neither the file nor a `.prj` beside it gives."""
        if href not in self._boxes:
            known = self.crs(href) or crs
            self._boxes[href] = self.use(href, lambda dataset: box_of(dataset, href, known))
        return self._boxes[href]

    def crs(self, href: str) -> str | None:
        """Return a file's CRS, if it has one. GDAL does not read the `.prj` that comes with a world file."""
        if own := self.use(href, lambda dataset: dataset.crs):
            return own.to_wkt()
        if not self._companions[href] or archives.split(href)[1]:
            return None
        beside = [part for part in self.access.parts([href])[href] if part.lower().endswith(".prj")]
        return self.access.read_bytes(beside[0]).decode("utf-8-sig", "replace") if beside else None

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
        """Read a file onto a pixel grid.

        Args:
            href: The file.
            target: The pixels wanted.
            decode: Reads a window and marks missing data.
            source: The file's pixels, if they are not the ones that it states.
            margin: Extra pixels of the file that `decode` needs around the window.
            method: See `resample`.

        Returns:
            What `decode` gives, as (bands, rows, columns) of the target; None if the file lies elsewhere.
        """
        source = source or self.box(href)
        window = window_under(target, source, margin)
        if window is None:
            return None
        values = self.use(href, lambda dataset: decode(dataset, window))
        return resample(values, part(source, *window.flatten()), target, method)

    def _attempt[Result](self, href: str, work: Callable[[Dataset], Result]) -> Result:
        with self._held(href) as handle, gdal_env(self.access, href, self._companions[href]):
            try:
                if handle.dataset is None:
                    remote_drivers = _OWN_REMOTE_DRIVERS if self.access.own else _REMOTE_DRIVERS
                    drivers = remote_drivers if is_remote(href) else None
                    handle.dataset = rasterio.io.DatasetReader(
                        gdal_path(self.access, href), driver=drivers, sharing=False
                    )
                return work(handle.dataset)
            except RASTER_ERRORS:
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
    reader: Reader, href: str, box: GeoBox, points: np.ndarray, decode: Decode
) -> tuple[np.ndarray, np.ndarray]:
    """Read a raster at some points.

    Args:
        reader: Opens the file.
        href: The file.
        box: Its pixel grid.
        points: (points, 2), as x and y in the grid's CRS.
        decode: Reads a window and marks missing data.

    Returns:
        The indices of the points that fall in the file, and their values as (those points, bands).
    """
    inside, rows, cols = pixels_at(box, points)
    # In the order of the file's blocks, so that each is decoded once.
    order = np.lexsort((cols // 512, rows // 512))
    inside = inside[order]
    windows = [Window(col, row, 1, 1) for col, row in zip(cols[order].tolist(), rows[order].tolist(), strict=True)]
    if not windows:
        return inside, np.zeros((0, 1))
    return inside, np.array(reader.use(href, lambda dataset: [decode(dataset, window)[:, 0, 0] for window in windows]))


def box_of(dataset: Dataset, name: str, crs: str | None = None) -> GeoBox:
    """Return the pixel grid of an open file, which must be georeferenced.

    Args:
        dataset: The file.
        name: Its name in messages.
        crs: Stands in for a CRS that it lacks.
    """
    known = recognise(dataset.crs or crs, name, "Assign it, for example with `rio edit-info --crs EPSG:2154`.")
    if dataset.transform.is_identity:
        raise InputError(f"{name} has a CRS but no position. Georeference it, or export it again.")
    return GeoBox(dataset.shape, dataset.transform, known)


def world_file_of(dataset: Dataset) -> str | None:
    """Return the world file that georeferences an image, if it has one."""
    endings = world_file_endings(Path(dataset.name).suffix.lower())
    return next((file for file in dataset.files if file.lower().endswith(tuple(endings))), None)
