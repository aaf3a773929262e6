"""Accuracy of the default land-cover model beside the random forest, on ground that neither trained on."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from benchmarks.common import emptied, eo_stats, real_data, show
from eo_stats.earth.models.segmentation.learning import confusion_matrix, scores_of

ZONES = ("vineyard", "urban", "forest", "lagoon")
#: Shares of each zone's long side. Designs were chosen within the first three quarters.
FLAIR_TRAINING = [(0, 0.75)]
FLAIR_TEST = (0.75, 1)


def cut(source: Path, target: Path, span: tuple[float, float], across: bool | None = None) -> Path:
    """Copy a share of a raster: of its columns if `across`, and by default of its long side."""
    with rasterio.open(source) as whole:
        across = whole.width > whole.height if across is None else across
        start, end = (round(share * (whole.width if across else whole.height)) for share in span)
        window = Window(start, 0, end - start, whole.height) if across else Window(0, start, whole.width, end - start)
        transform = whole.transform @ Affine.translation(window.col_off, window.row_off)
        size = {"width": window.width, "height": window.height, "transform": transform}
        with rasterio.open(target, "w", **(whole.profile | size)) as part:
            part.write(whole.read(window=window))
            part.descriptions = whole.descriptions
    return target


def flair_pair(folder: Path, zone: str, span: tuple[float, float]) -> tuple[Path, Path]:
    source = real_data() / "data/land-cover/flair-herault"
    image, labels = (
        cut(source / f"{zone}_{kind}.tif", folder / f"{zone}_{span[0]}_{kind}.tif", span)
        for kind in ("image_80cm", "labels_20cm")
    )
    return image, labels


def train(name: str, pairs: list[tuple[Path, Path]], *options: object) -> float:
    files = [part for image, labels in pairs for part in ("--image", image, "--labels", labels)]
    return eo_stats("train", "land-cover", *files, "--name", name, *options)[0]


def predictions(name: str, pairs: list[tuple[Path, Path]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted class of each labelled pixel that has imagery."""
    out = emptied("maps")
    truth = []
    found = []
    eo_stats("segment", *(image for image, _ in pairs), "--model", name, "--out", out)
    for image, labels in pairs:
        with rasterio.open(labels) as true, rasterio.open(out / image.name) as mapped:
            wanted = true.read(1, masked=True)
            given = mapped.read(1, masked=True, out_shape=true.shape)
        both = ~np.ma.getmaskarray(given) & (wanted.filled(0) > 0)
        truth.append(wanted.data[both].astype(int))
        found.append(given.data[both].astype(int))
    return np.concatenate(truth), np.concatenate(found)


def compare(name: str, training: list, test: list, *options: object) -> None:
    rows = []
    for model, more in ((f"{name}-forest", ("--architecture", "random-forest")), (name, options)):
        seconds = train(model, training, *more)
        rows.append({"model": model, "seconds": seconds, **scores_of(confusion_matrix(*predictions(model, test), 20))})
    show([row | {"miou / forest's": row["miou"] / rows[0]["miou"]} for row in rows])


def flair_split(training: list = FLAIR_TRAINING, test: tuple = FLAIR_TEST) -> tuple[list, list]:
    folder = emptied("flair")
    return (
        [flair_pair(folder, zone, span) for zone in ZONES for span in training],
        [flair_pair(folder, zone, test) for zone in ZONES],
    )


def carolina_halves() -> list[tuple[Path, Path]]:
    """Return the north, then the south, with the six bands in one file."""
    source = real_data() / "data/land-cover/landsat7-north-carolina"
    folder = emptied("carolina")
    names = {10: "blue", 20: "green", 30: "red", 40: "nir", 50: "swir16", 70: "swir22"}
    bands = []
    for number in names:
        with rasterio.open(source / f"lsat7_2000_{number}.tif") as band:
            bands.append(band.read(1, masked=True).astype(np.float32).filled(np.nan))
            profile = band.profile | {"count": len(names), "dtype": "float32", "nodata": np.nan}
    with rasterio.open(folder / "image.tif", "w", **profile) as image:
        image.write(np.where(np.isnan(bands).any(0), np.nan, bands))
        image.descriptions = list(names.values())
    return [
        (
            cut(folder / "image.tif", folder / f"{half}.tif", span, across=False),
            cut(source / "strata.tif", folder / f"{half}_labels.tif", span, across=False),
        )
        for half, span in (("north", (0, 0.5)), ("south", (0.5, 1)))
    ]


def main() -> None:
    compare("flair", *flair_split())
    north, south = carolina_halves()
    compare("carolina", [north], [south])
