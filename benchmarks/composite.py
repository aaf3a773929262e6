"""From COGs to a masked median COG in Lambert-93, beside odc-stac, stackstac, and merely decoding and encoding.

The scenes are simulated, in Earth Search's layout: 10980 px, DEFLATE, blocks of 1024 px, a third cloudy.
"""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine

from benchmarks.common import WORK, show, timed
from eo_stats.demo.world import smooth_noise
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid, outline_of
from tests.servers import Server

SIDE = 10980
DATES = 8
# Each band's pixel size and usual value.
BANDS = {
    "blue": (10, 1400),
    "green": (10, 1700),
    "red": (10, 1800),
    "nir": (10, 4000),
    "nir08": (20, 4100),
    "swir16": (20, 3200),
    "swir22": (20, 2400),
}
TWO = "red,nir"
SIX = "blue,green,red,nir08,swir16,swir22"
UTM = "EPSG:32631"
TARGET = "EPSG:2154"
WEST = 600_000
NORTH = 5_000_040
TILE = shapely.box(WEST, NORTH - 10 * SIDE, WEST + 10 * SIDE, NORTH)
SMALL = TILE.centroid.buffer(10_000, cap_style="square")
AREAS = {"20 km 2 bands": (SMALL, TWO), "20 km 6 bands": (SMALL, SIX), "whole tile 2 bands": (TILE, TWO)}
FOLDER = WORK / "scenes"


def write_scene(number: int) -> None:
    rng = np.random.default_rng(number)
    folder = FOLDER / f"S2A_{number}"
    folder.mkdir(parents=True, exist_ok=True)
    planes = {"scl": np.where(smooth_noise((SIDE // 2,) * 2, 150, rng) > 0.45, 9, 4).astype(np.uint8)}
    for band, (size, level) in BANDS.items():
        ground = level + 200 * smooth_noise((SIDE * 10 // size,) * 2, 12, np.random.default_rng(level))
        planes[band] = cv2.add(ground, rng.integers(0, 200, ground.shape, np.uint8), dtype=cv2.CV_16U)
    assets = {}
    for band, values in planes.items():
        size, block = (10, 1024) if len(values) == SIDE else (20, 512)
        transform = Affine(size, 0, WEST, 0, -size, NORTH)
        layout = {
            "tiled": True,
            "blockxsize": block,
            "blockysize": block,
            "compress": "deflate",
            "predictor": 2,
            "zlevel": 1,
        }
        with rasterio.open(
            folder / f"{band}.tif",
            "w",
            "GTiff",
            *values.shape,
            1,
            UTM,
            transform,
            values.dtype,
            0,
            num_threads=2,
            **layout,
        ) as file:
            file.write(values, 1)
        assets[band] = {"href": f"{band}.tif", "type": "image/tiff; application=geotiff", "roles": ["data"]}
        assets[band] |= {"proj:shape": values.shape, "proj:transform": transform[:6]}
        assets[band]["raster:bands"] = [{"nodata": 0, "data_type": values.dtype.name}]
    ground = outline_in(TILE, UTM, LONLAT).simplify(1e-3)
    properties = {
        "datetime": f"2024-06-{3 * number + 1:02d}T10:30:00Z",
        "platform": "sentinel-2a",
        "proj:epsg": 32631,
        "s2:processing_baseline": "05.10",
    }
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": folder.name,
        "properties": properties,
        "assets": assets,
        "links": [],
    }
    item |= {"geometry": shapely.geometry.mapping(ground), "bbox": ground.bounds}
    item["stac_extensions"] = [
        f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("projection", "raster")
    ]
    (folder / "item.json").write_text(json.dumps(item))


def items_at(base: str) -> Path:
    items = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*/item.json"))]
    for item in items:
        for asset in item["assets"].values():
            asset["href"] = f"{base}{item['id']}/{asset['href']}"
    (WORK / "items.json").write_text(json.dumps(items))
    return WORK / "items.json"


def agreement(first: Path, second: Path) -> float:
    """Return the share of pixels that are equal, over every eighth row of blocks."""
    with rasterio.open(first) as one, rasterio.open(second) as other:
        windows = [window for (row, _), window in one.block_windows() if row % 8 == 1]
        return float(
            np.mean([np.mean(np.abs(one.read(window=w).astype(int) - other.read(window=w)) <= 1) for w in windows])
        )


def main() -> None:
    # In a process of its own, since a child starts with its parent's peak memory.
    timed("-m", "benchmarks.composite")
    grid = Grid(TARGET, 10, 1)
    rows = []
    contenders = os.environ.get("CONTENDERS", "eo-stats floor odc-stac stackstac").split()
    with Server(latency=0.03) as server:
        for area in os.environ.get("AREAS", ",".join(AREAS)).split(","):
            bounds = outline_of(grid.box(grid.cover(outline_in(AREAS[area][0], UTM, TARGET).bounds))).bounds
            for place, base in (("disk", f"{FOLDER}/"), ("HTTP, 30 ms", server.serve_folder("/", FOLDER))):
                ours = 0.0
                for name in contenders:
                    arguments = (
                        "-m",
                        "benchmarks.composite_contenders",
                        name,
                        AREAS[area][1],
                        items_at(base),
                        WORK / f"{name}.tif",
                        *bounds,
                    )
                    runs = [timed(*arguments) for _ in range(1 if AREAS[area][0] is TILE else 3)]
                    total, memory, work = min(runs, key=lambda run: float(run[2]))
                    ours = ours or float(work)
                    equal = agreement(WORK / "eo-stats.tif", WORK / f"{name}.tif")
                    rows.append(
                        {
                            "area": area,
                            "from": place,
                            "contender": name,
                            "seconds": float(work),
                            "over eo-stats": float(work) / ours,
                            "with imports": total,
                            "GB": memory,
                            "equal": equal,
                        }
                    )
                show(rows[-len(contenders) :])


if __name__ == "__main__":
    for number in range(DATES):
        if not (FOLDER / f"S2A_{number}/swir22.tif").exists():
            write_scene(number)
