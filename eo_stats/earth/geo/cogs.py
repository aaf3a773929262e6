"""Writing Cloud Optimized GeoTIFFs (COGs) block by block, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from eo_stats.core.local_files import DiskFullError, naming_the_disk, replacing
from eo_stats.core.parallel import cores
from eo_stats.earth.geo.grid import crs_of, offset_in

# Up to this size the raster waits for its compression in memory; above it, on disk.
_IN_MEMORY_BYTES = 200_000_000
_ON_DISK = {
    "driver": "GTiff",
    "tiled": True,
    "interleave": "band",
    "blockxsize": 512,
    "blockysize": 512,
    "bigtiff": "YES",
}
_COLOURS = {"red": ColorInterp.red, "green": ColorInterp.green, "blue": ColorInterp.blue}


@dataclass(frozen=True)
class Band:
    """A band's name, and its encoding: value x scale + offset is the quantity."""

    name: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class RasterProfile:
    """The bands, data type and metadata of a raster to be written.

    Attributes:
        bands: In the file's order.
        dtype: The type of the stored values.
        nodata: The stored value that means no data.
        colours: For a class map, the colour of each code.
        tags: Metadata for the file.
    """

    bands: Sequence[Band]
    dtype: str
    nodata: int | None = 0
    colours: dict[int, tuple[int, int, int]] | None = None
    tags: dict[str, str] = field(default_factory=dict)


class Canvas:
    """A raster being written."""

    def __init__(self, dataset: rasterio.io.DatasetWriter, box: GeoBox) -> None:
        self._dataset = dataset
        self._box = box

    def write(self, values: np.ndarray, box: GeoBox) -> None:
        """Write (bands, rows, columns) at `box`, which must be a window of the raster's grid."""
        self._dataset.write(values, window=Window(*offset_in(box, self._box), box.width, box.height))


@contextmanager
def cog(path: Path, box: GeoBox, layout: RasterProfile) -> Iterator[Canvas]:
    """Open a COG for writing. The file appears whole when the block ends, or not at all.

    Raises:
        DiskFullError: If the file does not read back as it was written.
    """
    small = box.width * box.height * len(layout.bands) * np.dtype(layout.dtype).itemsize <= _IN_MEMORY_BYTES
    with (
        replacing(path) as final,
        _draft_beside(path) as draft,
        _created(draft, box, layout, {"driver": "MEM"} if small else _ON_DISK) as dataset,
    ):
        if small and layout.nodata:
            # A file's unwritten blocks read as no data, but memory starts at 0.
            dataset.write(np.full((dataset.count, *box.shape), layout.nodata, layout.dtype))
        yield Canvas(dataset, box)
        _compress(dataset, final, layout, compress="ZSTD", level=1)


@contextmanager
def portable_cog(
    path: Path, box: GeoBox, layout: RasterProfile, legend: Callable[[], bytes | None]
) -> Iterator[Canvas]:
    """Like `cog`, for a file that other programs will open. Its pixels never wait in memory.

    Args:
        path: The file.
        box: Its pixel grid. The parts that are not written take no room.
        layout: Its bands. Those named red, green and blue are marked as such.
        legend: Called once the pixels are written, for the content of its `.aux.xml`, if it has one.
    """
    options = {**_ON_DISK, "compress": "ZSTD", "zstd_level": 1, "sparse_ok": True, "photometric": "MINISBLACK"}
    if layout.colours:
        options["photometric"] = "PALETTE"
    with replacing(path) as final, _draft_beside(path) as draft:
        with _created(draft, box, layout, options) as dataset:
            if len(layout.bands) > 1:
                dataset.colorinterp = [_COLOURS.get(band.name, ColorInterp.undefined) for band in layout.bands]
            yield Canvas(dataset, box)
        described = legend()
        if described:
            _sidecar(draft).write_bytes(described)
        compressed = draft.with_name("compressed")
        # GDAL copies the attribute table into the file. Before 3.12, it reads one only from the sidecar.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="FALSE"), rasterio.open(draft) as dataset:
            _compress(dataset, compressed, layout, compress="DEFLATE", level=1, sparse_ok=True)
        compressed.replace(final)
        if described:
            _sidecar(draft).replace(_sidecar(path))
        else:
            _sidecar(path).unlink(missing_ok=True)  # it would describe the file that this one replaces


def _sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    """The COG driver can only copy a finished raster, so the blocks go to a draft first."""
    with (
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft") as folder,
        naming_the_disk(path.parent),  # while the draft still takes its room
    ):
        yield Path(folder) / "draft"


@contextmanager
def _created(
    path: Path, box: GeoBox, layout: RasterProfile, options: Mapping[str, object]
) -> Iterator[rasterio.io.DatasetWriter]:
    with rasterio.open(
        path,
        "w+",
        width=box.width,
        height=box.height,
        count=len(layout.bands),
        dtype=layout.dtype,
        nodata=layout.nodata,
        crs=crs_of(box) if box.crs else None,
        transform=box.affine,
        **options,
    ) as dataset:
        dataset.descriptions = [band.name for band in layout.bands]
        dataset.scales = [band.scale for band in layout.bands]
        dataset.offsets = [band.offset for band in layout.bands]
        dataset.update_tags(**layout.tags)
        if layout.colours:
            dataset.write_colormap(1, layout.colours)
        yield dataset


def _compress(draft: rasterio.io.DatasetReaderBase, path: Path, layout: RasterProfile, **options: object) -> None:
    rasterio.shutil.copy(
        draft,
        path,
        driver="COG",
        predictor="NO" if layout.colours else "YES",
        overview_resampling="NEAREST",
        num_threads=cores(),
        bigtiff="IF_SAFER",
        **options,
    )
    if not _reads_back(path, draft):
        raise DiskFullError(path.parent)


def _reads_back(path: Path, draft: rasterio.io.DatasetReaderBase) -> bool:
    """Read a file back, since GDAL does not always report that it ran out of room."""
    try:
        with rasterio.open(path) as written:
            levels = len(written.overviews(1))
            for _, window in written.block_windows(1):
                if written.read(window=window).tobytes() != draft.read(window=window).tobytes():
                    return False
        for level in range(levels):
            with rasterio.open(path, overview_level=level) as overview:
                for _, window in overview.block_windows(1):
                    overview.read(window=window)
    except RasterioError:
        return False
    return True


def write_cog(path: Path, values: np.ndarray, box: GeoBox, layout: RasterProfile) -> None:
    """Write a whole array of (bands, rows, columns) as a COG on the grid `box`."""
    with cog(path, box, layout) as canvas:
        canvas.write(values, box)
