"""Each network's speed on a GPU, beside a plain PyTorch loop and the bare network, on simulated pictures."""

import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import show
from eo_stats.core.memory import reuse_freed_memory
from eo_stats.earth.geo.cogs import Band, RasterProfile, write_cog
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_network import ImageNetwork
from eo_stats.earth.models.segmentation.inference_maps import pieces, write_map
from eo_stats.earth.models.trees.find import find_trees
from eo_stats.ml.inference import Runner, for_inference, mixed_precision
from eo_stats.ml.trainer import train
from tests.earth.models.networks import EVERY, Memory, picture, region, untrained

STEPS = 300
WINDOWS = 48
FILE_SIDE = 16_000


def seconds(work: Callable[[], object]) -> float:
    """Return the time of a second call, since the first loads the kernels."""
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
    return time.perf_counter() - start


def in_memory(network: ImageNetwork, window: np.ndarray) -> dict[str, float]:
    """Return the megapixels a second of windows that are already decoded."""
    plain = copy.deepcopy(network).cuda().eval()
    runner = Runner(for_inference(copy.deepcopy(network)))
    batch = torch.from_numpy(window).cuda().expand(WINDOWS // 4, -1, -1, -1).contiguous()

    def loop() -> None:
        with torch.inference_mode():
            for _ in range(WINDOWS):
                [part.cpu() for part in plain.predict(torch.from_numpy(window)[None].cuda())[0]]

    def bare() -> None:
        with torch.inference_mode(), mixed_precision(runner.device):
            for _ in range(4):
                runner.network.predict(batch)

    works = {"plain loop": loop, "eo-stats": lambda: list(runner.run([(0, window)] * WINDOWS)), "bare network": bare}
    return {name: WINDOWS * window[0].size / 1e6 / seconds(work) for name, work in works.items()}


def from_file(network: ImageNetwork, values: np.ndarray, folder: Path) -> float:
    """Return the megapixels a second from a COG to the map's COGs, or to the trees."""
    card = network.card
    runner = Runner(for_inference(network))
    paved = np.tile(values.astype("uint8" if card.eight_bit else "uint16"), (1, *[FILE_SIDE // len(values[0])] * 2))
    box = region(np.broadcast_to(np.float32(0), (0, *paved.shape[1:]))).box
    write_cog(folder / "image.tif", paved, box, RasterProfile([Band(name) for name in card.bands], paved.dtype.name))

    def work() -> None:
        with Reader() as reader:
            read = Image.open(str(folder / "image.tif"), reader).read
            if card.task == "trees":
                find_trees(runner, read, box)
            else:
                write_map(pieces(runner, read, box), box, card, None, folder / "classes.tif", folder / "confidence.tif")

    return paved[0].size / 1e6 / seconds(work)


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no GPU.")
        return
    reuse_freed_memory()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    rows = []
    for task, name in EVERY:
        network, data_module = untrained(task, name)
        if not network.learns_by_gradient:
            continue
        start = time.perf_counter()
        train(network, data_module, STEPS, 0, Memory())
        row = {"architecture": name, "training, steps/s": STEPS / (time.perf_counter() - start)}
        side = network.size + 2 * network.halo
        values = np.tile(picture(task, name, 1)[0].values, (1, 5, 5))
        if task == "land_cover":
            network.set_post_processing(0, probabilities=False)
        row |= in_memory(network, values[:, :side, :side].copy())
        if name in ("unet", "compact"):
            with tempfile.TemporaryDirectory() as folder:
                row["from a file"] = from_file(network, values, Path(folder))
        rows.append(row)
    show(rows)
