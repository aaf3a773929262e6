"""Simulated images with known answers, and the commands on them."""

import numpy as np
import rasterio

from tests.helpers import invoke

QUICK = ("--encoder", "none", "--steps")


def fields(seed, side=160):
    """Simulated squares of three classes, each of its own colour."""
    rng = np.random.default_rng(seed)
    index = rng.integers(0, 3, (side // 16, side // 16)).repeat(16, 0).repeat(16, 1)
    image = np.array([[400, 3000], [1500, 2000], [300, 200]])[index].transpose(2, 0, 1) + rng.normal(
        0, 40, (2, side, side)
    )
    return image.astype(np.uint16), np.array([11, 31, 311], np.uint16)[index]


def grove(seed, side=320):
    """Simulated dark crowns on pale soil, and their boxes."""
    rng = np.random.default_rng(seed)
    centres = np.stack(np.meshgrid(*[np.arange(20, side - 15, 28)] * 2), -1).reshape(-1, 2)
    centres = (centres + rng.integers(-3, 4, centres.shape))[rng.random(len(centres)) < 0.8]
    rows, cols = np.indices((side, side))
    crowns = (((cols[..., None] - centres[:, 0]) ** 2 + (rows[..., None] - centres[:, 1]) ** 2) < 64).any(-1)
    image = np.where(crowns, np.array([50, 90, 40])[:, None, None], 170) + rng.normal(0, 6, (3, side, side))
    return image.astype(np.uint8), np.hstack([centres - 8, centres + 8])


def segment(folder, image, model="cover", *options):
    result = invoke("segment", image, "--model", model, "--out", image.parent / "maps", *options, home=folder)
    if result.status:
        return result
    with rasterio.open(image.parent / "maps" / image.name) as classes:
        return classes.read(1, masked=True)
