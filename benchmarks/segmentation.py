"""Speed of `segment` beside TorchGeo's sliding window and the bare network, with the model of `land_cover`."""

import time
from pathlib import Path

import numpy as np
import rasterio
import torch
from rasterio.windows import Window

from benchmarks.common import MODELS, emptied, eo_stats, real_data, show, timed
from benchmarks.land_cover import ZONES
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.core.settings import TrackingSettings
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.file_inputs import open_runner
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.segmentation.segment_files import segment_image
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.ml.inference import best_device
from eo_stats.ml.registry import Registry

MODEL = "flair"
CHIP = 512
CONTEXT = 64
SIDE = CHIP + 7 * (CHIP - 2 * CONTEXT)


def mosaic(path: Path, side: int) -> Path:
    """Pave a raster with FLAIR's zones."""
    pieces = []
    for zone in ZONES:
        with rasterio.open(real_data() / f"data/land-cover/flair-herault/{zone}_image_80cm.tif") as source:
            values = source.read()
            profile = source.profile
            names = source.descriptions
        pieces += np.split(values, max(values.shape[1:]) // 640, 1 + int(values.shape[2] > values.shape[1]))
    profile |= {"width": side, "height": side, "tiled": True, "blockxsize": 320, "blockysize": 320, "zlevel": 1}
    with rasterio.open(path, "w", **profile) as target:
        target.descriptions = names
        count = -(-side // 640)
        for place in range(count**2):
            row, col = (640 * step for step in divmod(place, count))
            piece = pieces[place % len(pieces)][:, : side - row, : side - col]
            target.write(piece, window=Window(col, row, piece.shape[2], piece.shape[1]))
    return path


def ours(source: str, target: str) -> None:
    reuse_freed_memory()
    runner, label = open_runner(Registry(MODELS, TrackingSettings()), MODEL, SEGMENTATION)
    runner.network.set_post_processing(0, probabilities=False)
    shapes = []
    predict = runner.network.predict
    runner.network.predict = lambda images: shapes.append(images.shape) or predict(images)
    start = time.perf_counter()
    with Reader() as reader:
        segment_image(runner, Image.open(source, reader).suited_to(runner.network.card, label), Path(target))
    middle = time.perf_counter()
    # The bare network: the same windows, already in memory, and logits that nothing is done with.
    runner.network.predict = lambda images: [[runner.network(images)[0, 0, 0].float()]] * len(images)
    blank = {shape: np.full(shape[1:], 99, np.float32) for shape in set(shapes)}
    list(runner.run([(0, blank[shape]) for shape in shapes for _ in range(shape[0])]))
    print(middle - start, time.perf_counter() - middle)


def torchgeo(source: str, target: str) -> None:
    from torch.utils.data import DataLoader
    from torchgeo.datasets import RasterDataset, stack_samples
    from torchgeo.samplers import GridGeoSampler

    registry = Registry(MODELS, TrackingSettings())
    network = registry.load(registry.resolve(MODEL)).to(best_device())
    # As models are usually written: eo-stats's own normalisation would also choose its memory layout.
    network.normalise = lambda images: (images - network.mean) / network.std
    values = np.array(network.card.classes, np.uint8)
    start = time.perf_counter()
    dataset = RasterDataset([source])
    sampler = GridGeoSampler(dataset, CHIP, CHIP - 2 * CONTEXT)
    with rasterio.open(source) as image:
        profile = image.profile | {"count": 1}
        classes = np.zeros(image.shape, np.uint8)
    with torch.inference_mode():
        for batch in DataLoader(dataset, 4, sampler=sampler, collate_fn=stack_samples):
            found = values[network(batch["image"].to(best_device())).argmax(1).cpu().numpy()]
            for chip, (across, up, _) in zip(found, batch["bounds"], strict=True):
                col, row = (round(value) for value in ~profile["transform"] @ (across.start, up.stop))
                left, top = (CONTEXT * (place > 0) for place in (col, row))
                right, bottom = (CHIP - CONTEXT * (place + CHIP < SIDE) for place in (col, row))
                classes[row + top : row + bottom, col + left : col + right] = chip[top:bottom, left:right]
    with rasterio.open(target, "w", **profile) as written:
        written.write(classes, 1)
    print(time.perf_counter() - start)


def main() -> None:
    folder = emptied("segmentation")
    source = mosaic(folder / "small.tif", SIDE)
    seconds = []
    maps = []
    for name in ("ours", "torchgeo"):
        code = f"from benchmarks.segmentation import {name}; {name}(r'{source}', r'{folder / name}.tif')"
        seconds += map(float, timed("-c", code)[2].split())
        with rasterio.open(folder / f"{name}.tif") as written:
            maps.append(written.read(1))
    speeds = dict(zip(("eo-stats, Mpx/s", "bare network", "TorchGeo"), SIDE**2 / 1e6 / np.array(seconds), strict=True))
    ratios = {"ours / TorchGeo": seconds[2] / seconds[0], "ours / bare": seconds[1] / seconds[0]}
    show([speeds | ratios | {"labels equal, %": 100 * (maps[0] == maps[1]).mean()}])
    rows = []
    # Both are cut into whole windows, whose size decides the memory.
    for side in (3 * 1024, 10 * 1024):
        wall, peak, _ = eo_stats(
            "segment", mosaic(folder / "image.tif", side), "--model", MODEL, "--out", folder / "maps"
        )
        rows.append({"the command, Mpx": side**2 / 1e6, "seconds": wall, "peak, GB": peak})
    show(rows)
