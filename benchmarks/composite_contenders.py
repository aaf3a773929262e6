"""One contender of the composite benchmark, in a process of its own. It prints its seconds, imports left out."""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox

from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.parallel import cores
from eo_stats.earth.geo.cogs import Band, RasterProfile, cog
from eo_stats.earth.geo.grid import Grid, blocks, offset_in
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.resampling import window_under

BANDS = sys.argv[2].split(",")
CRS = "EPSG:2154"
LAYOUT = RasterProfile([Band(band) for band in BANDS], "uint16")
CLEAR = [2, 4, 5, 6, 7]
Work = Callable[[], None]


def ours(items: Path, out: Path, box: GeoBox) -> Work:
    from eo_stats.earth.preprocessing.composite_files import composite_files

    # The peers do not grow cloud edges, and the outputs must be equal.
    return lambda: composite_files(
        [items], BANDS, out, crs=CRS, resolution=10, bounds=tuple(box.boundingbox), cloud_margin=0
    )


def floor(items: Path, out: Path, box: GeoBox) -> Work:
    """Decode each needed block of each file once, and encode the finished composite."""
    with rasterio.open(out.with_name("eo-stats.tif")) as finished:
        values = finished.read()
    hrefs = [item["assets"][band]["href"] for item in json.loads(items.read_text()) for band in [*BANDS, "scl"]]

    def decode(href: str) -> None:
        with Reader() as reader:
            needed = window_under(box, reader.box(href))
            windows = reader.use(href, lambda dataset: [window for _, window in dataset.block_windows()])
            for window in windows:
                if rasterio.windows.intersect(window, needed):
                    reader.use(href, lambda dataset, window=window: dataset.read(1, window=window.intersection(needed)))

    def work() -> None:
        with (
            ThreadPoolExecutor(24 if hrefs[0].startswith("http") else cores()) as pool,
        ):
            list(pool.map(decode, hrefs))
        write(out, box, values)

    return work


def write(out: Path, box: GeoBox, values: np.ndarray) -> None:
    """Every contender encodes with the same writer."""
    with cog(out, box, LAYOUT) as canvas:
        for block in blocks(box, 1024):
            col, row = offset_in(block, box)
            canvas.write(values[:, row : row + block.height, col : col + block.width], block)


def peer(load: Callable[[list[Any]], tuple[Any, Any]], items: Path, out: Path, box: GeoBox) -> Work:
    import dask
    import pystac

    def work() -> None:
        parsed = [pystac.Item.from_dict(item) for item in json.loads(items.read_text())]
        bands, classes = load(parsed)
        median = bands.astype("float32").where((bands > 0) & classes.isin(CLEAR)).median("time")
        # More threads than cores hide the network's latency.
        with dask.config.set(num_workers=cores() * (3 if parsed[0].assets["red"].href.startswith("http") else 1)):
            values = (median + 0.5).fillna(0).astype("uint16").transpose(..., "y", "x").to_numpy()
        write(out, box, values)

    return work


def odc_stac(items: Path, out: Path, box: GeoBox) -> Work:
    import odc.stac

    odc.stac.configure_rio(cloud_defaults=True)

    def load(parsed: list[Any]) -> tuple[Any, Any]:
        cube = odc.stac.load(
            parsed, bands=[*BANDS, "scl"], geobox=box, chunks={"x": 2048, "y": 2048}, resampling="nearest"
        )
        return cube[BANDS].to_array("band"), cube["scl"]

    return peer(load, items, out, box)


def stack_stac(items: Path, out: Path, box: GeoBox) -> Work:
    import stackstac

    def load(parsed: list[Any]) -> tuple[Any, Any]:
        grid = {"epsg": 2154, "resolution": 10, "bounds": tuple(box.boundingbox), "chunksize": 2048}
        cube = stackstac.stack(parsed, [*BANDS, "scl"], dtype="uint16", fill_value=np.uint16(0), rescale=False, **grid)
        return cube.sel(band=BANDS), cube.sel(band="scl", drop=True)

    return peer(load, items, out, box)


if __name__ == "__main__":
    name, _, items, out, *bounds = sys.argv[1:]
    reuse_freed_memory()
    warnings.simplefilter("ignore")
    os.environ["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
    grid = Grid(CRS, 10, 1)
    contender = {"eo-stats": ours, "floor": floor, "odc-stac": odc_stac, "stackstac": stack_stac}[name]
    work = contender(Path(items), Path(out), grid.box(grid.cover(tuple(map(float, bounds)))))
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)
