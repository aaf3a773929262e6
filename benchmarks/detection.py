"""Speed of `detect` beside DeepForest's `predict_tile`, its memory and its seams, with the model of `trees`."""

import itertools
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
from rasterio.windows import Window

from benchmarks import trees
from benchmarks.common import MODELS, emptied, eo_stats, show, timed
from benchmarks.trees import PUGLIA
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.settings import TrackingSettings
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.file_inputs import open_runner
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.trees.mosaic_detection import detect_images
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.earth.orchards.detect_files import write_trees
from eo_stats.ml.detection.boxes import matches
from eo_stats.ml.registry import Registry
from tests.deepforests import save_as_deepforest, without_downloads
from tests.helpers import write_raster

SIDE = 5120
WEST = 640_000
NORTH = 4_480_000
PIXEL = 0.2
SOIL = np.array([140, 125, 105], np.uint8)[:, None, None]
TILED = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 92}


def mosaic(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Return a square paved with the test groves, on plain soil, and its true boxes."""
    pieces = []
    picture = np.tile(SOIL, (1, SIDE, SIDE))
    boxes = []
    with Reader() as reader:
        for own in trees.true_trees(PUGLIA, paths, reader):
            values = own.image.read(own.image.box)
            pieces.append((np.where(np.isnan(values), SOIL, values).astype(np.uint8), own.trees[:, :4]))
    supply = itertools.cycle(sorted(pieces, key=lambda piece: piece[0].shape[1]))
    top = 0
    while top < SIDE:
        left = tallest = 0
        while left < SIDE:
            values, own = next(supply)
            values = values[:, : SIDE - top, : SIDE - left]
            picture[:, top : top + values.shape[1], left : left + values.shape[2]] = values
            boxes.append(own + np.array([left, top, left, top]))
            left = left + values.shape[2]
            tallest = max(tallest, values.shape[1])
        top += tallest
    every = np.concatenate(boxes)
    return picture, every[(every[:, :2] + every[:, 2:] < 2 * SIDE).all(1)]


def write(path: Path, picture: np.ndarray, col: int = 0, row: int = 0, **options: object) -> Path:
    return write_raster(path, picture, WEST + col * PIXEL, NORTH - row * PIXEL, PIXEL, "EPSG:32633", **options)


def export(folder: str) -> None:
    registry = Registry(MODELS, TrackingSettings())
    save_as_deepforest(registry.load(registry.resolve("retina")), Path(folder) / "deepforest-olive")


def ours(model: str, source: str, target: str) -> None:
    reuse_freed_memory()
    runner, label = open_runner(Registry(MODELS, TrackingSettings()), model, TREE_DETECTION)
    start = time.perf_counter()
    card = runner.network.card
    with Reader() as reader:
        write_trees(
            detect_images(runner, [Image.open(source, reader).suited_to(card, label)]), card.classes, Path(target)
        )
    print(time.perf_counter() - start)


def theirs(model: str, source: str, target: str, **settings: object) -> None:
    from deepforest import main as deepforest
    from deepforest.utilities import image_to_geo_coordinates

    with without_downloads():
        peer = deepforest.deepforest(config_args={"model": {"name": model}, "log_root": str(Path(target).parent)})
    start = time.perf_counter()
    found = peer.predict_tile(source, **settings)
    image_to_geo_coordinates(found, root_dir=str(Path(source).parent))[["score", "geometry"]].to_file(target)
    print("\n", time.perf_counter() - start)


def scored(path: Path, truth: np.ndarray) -> dict:
    found = gpd.read_file(path)
    west, south, east, north = found.bounds.to_numpy().T
    boxes = np.column_stack([west - WEST, NORTH - north, east - WEST, NORTH - south]) / PIXEL
    right = matches(np.column_stack([boxes, np.zeros(len(found)), found["score"]]), truth).sum()
    return {"trees": len(found), "F1": 2 * right / (len(found) + len(truth))}


def race(folder: Path, source: Path, packed: Path, truth: np.ndarray) -> None:
    weights = str(folder / "deepforest-olive")
    rows = []
    contenders = {
        "predict_tile": ("theirs", weights, source, {}),
        # Patches of 800 are not enlarged, which is its fastest.
        "predict_tile, patches of 800": ("theirs", weights, source, {"patch_size": 800, "patch_overlap": 0.05}),
        "eo-stats, the same weights": ("ours", weights, source, {}),
        "eo-stats, compact": ("ours", PUGLIA, source, {}),
        "eo-stats, compact, from JPEG 2000": ("ours", PUGLIA, packed, {}),
    }
    for number, (name, (function, model, image, settings)) in enumerate(contenders.items()):
        out = folder / f"{number}.gpkg"
        code = (
            f"from benchmarks.detection import {function} as run; run(r'{model}', r'{image}', r'{out}', **{settings})"
        )
        _, peak, printed = timed("-c", code)
        rows.append({"": name, "seconds": float(printed.split()[-1]), "peak, GB": peak, **scored(out, truth)})
    show([row | {"times faster": rows[0]["seconds"] / row["seconds"]} for row in rows])


def counted(folder: Path, *images: Path) -> tuple[int, float, float]:
    seconds, peak, _ = eo_stats("detect", *images, "--model", PUGLIA, "--out", folder / "trees.gpkg")
    return pyogrio.read_info(folder / "trees.gpkg")["features"], seconds, peak


def seams(folder: Path, picture: np.ndarray, source: Path) -> None:
    cols, rows = (list(itertools.pairwise(cuts)) for cuts in ((0, 1777, SIDE), (0, 911, 3001, SIDE)))
    tiles = [
        write(folder / f"{left}_{top}.tif", picture[:, top:bottom, left:right], left, top)
        for (left, right), (top, bottom) in itertools.product(cols, rows)
    ]
    padded = np.tile(SOIL, (1, SIDE + 13, SIDE + 205))
    padded[:, 13:, 205:] = picture
    counts = {
        "one file": counted(folder, source)[0],
        "cut into six": counted(folder, *tiles)[0],
        "moved by 205 and 13 px": counted(folder, write(folder / "moved.tif", padded, -205, -13))[0],
    }
    show([{"tiling": name, "trees": n, "change, %": 100 * (n / counts["one file"] - 1)} for name, n in counts.items()])


def whole_tile(folder: Path, picture: np.ndarray, source: Path) -> None:
    with rasterio.open(source) as small:
        profile = small.profile | TILED | {"width": 25_000, "height": 25_000, "blockxsize": 512, "blockysize": 512}
    with rasterio.open(folder / "tile.tif", "w", **profile) as tile:
        for col, row in itertools.product(range(0, 25_000, SIDE), repeat=2):
            values = picture[:, : 25_000 - row, : 25_000 - col]
            tile.write(values, window=Window(col, row, values.shape[2], values.shape[1]))
    count, seconds, peak = counted(folder, folder / "tile.tif")
    show([{"25 km2: trees": count, "seconds": seconds, "peak, GB": peak, "hours for 6,000 km2": seconds * 240 / 3600}])


def main() -> None:
    folder = emptied("detection")
    (training, test) = trees.split(PUGLIA)
    # The published weights are trained on woods at 10 cm. These are the same network's, trained on the groves.
    trees.train("retina", PUGLIA, training, "--architecture", "deepforest", "--steps", 250)
    # In another process, since a child's peak memory starts at its parent's.
    timed("-c", f"from benchmarks.detection import export; export(r'{folder}')")
    picture, truth = mosaic(test)
    source = write(folder / "mosaic.tif", picture, tiled=True, compress="deflate")
    print(f"{SIDE**2 / 1e6:.0f} Mpx, {len(truth)} annotated trees")
    race(folder, source, write(folder / "mosaic.jp2", picture, driver="JP2OpenJPEG", quality=8), truth)
    seams(folder, picture, source)
    whole_tile(folder, picture, source)
