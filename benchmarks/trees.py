"""Accuracy of the default tree detector on images that it did not train on, and the orchards that it finds."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.common import emptied, eo_stats, real_data, show
from benchmarks.land_cover import cut
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.trees.annotations import read_annotations
from eo_stats.earth.models.trees.mosaic_detection import Found
from eo_stats.earth.orchards.detect_files import orchards_of
from eo_stats.ml.detection.annotation_formats import SIDES
from eo_stats.ml.detection.boxes import matches

#: For each set: its images, its annotations, and for points the metres within which a detection is right.
SETS = {
    "puglia-olive-20cm": ("images", "boxes.csv", None),
    "neon-10cm": ("images", "boxes.csv", None),
    "naip-urban-60cm": ("images", "json", 4),
    "oil-palm-coco": (".", "_annotations.coco.json", None),
    "tonga-coconut-28cm": (".", "trees.geojson", 3),
}
PUGLIA = "puglia-olive-20cm"
#: The sets without a target get a short training.
SHORT = ("--steps", 400)


def split(name: str, test: int = 0, unused: int | None = None) -> tuple[Path, list[Path]]:
    """Return a folder of training images, and the test images: every fourth place. Designs were chosen on others."""
    source = real_data() / "data/trees" / name
    folder = emptied(name)
    images = sorted(path for path in (source / SETS[name][0]).iterdir() if path.suffix in (".tif", ".jpg"))
    (folder / "training").mkdir()
    if len(images) == 1:
        cut(images[0], folder / "training/north.tif", (0, 0.7))
        return folder / "training", [cut(images[0], folder / "south.tif", (0.7, 1))]
    if name == PUGLIA:
        images = [source / "images" / file for file in pd.read_csv(source / "parcels.csv")["image_path"]]
    if name == "oil-palm-coco":  # tiles overlap, so a band of the plantation is left out between the two sides
        starts = np.array([int(path.name.split("_")[1]) for path in images])
        limit = np.quantile(starts, 0.25, method="lower")
        groups = np.select([starts <= limit, starts < limit + 512], [test, -1], 2)
    else:  # NAIP shows some places in several years
        places = [path.stem.split("_")[::2] if name.startswith("naip") else path.stem for path in images]
        groups = pd.factorize(pd.Series(places).astype(str))[0] % 4
    for path, group in zip(images, groups, strict=True):
        if group not in (test, unused, -1):
            shutil.copy(path, folder / "training")
    return folder / "training", [path for path, group in zip(images, groups, strict=True) if group == test]


def annotations_of(name: str) -> Path:
    return real_data() / "data/trees" / name / SETS[name][1]


def train(model: str, name: str, folder: Path, *options: object) -> float:
    return eo_stats(
        "train", "trees", "--images", folder, "--annotations", annotations_of(name), "--name", model, *options
    )[0]


def true_trees(name: str, paths: list[Path], reader: Reader) -> list[Found]:
    """Return the annotations as if they were detections; a point gets the square within which it counts as found."""
    trees = read_annotations(annotations_of(name))
    result = []
    keys = {file: key for key, file in trees.files(path.name for path in paths).items()}
    for path in paths:
        image = Image.open(str(path), reader, allow_no_crs=True)
        boxes = trees.on(keys.get(path.name, ""), image.box) if path.name in keys or not keys else np.zeros((0, 5))
        reach = SETS[name][2] / image.pixel_metres[0] if SETS[name][2] else 0
        result.append(Found(image, np.column_stack([boxes + reach * np.array([-1, -1, 1, 1, 0]), np.ones(len(boxes))])))
    return result


def detected(model: str, truths: list[Found]) -> list[Found]:
    out = emptied("detections") / "trees.csv"
    eo_stats("detect", *(own.image.name for own in truths), "--model", model, "--out", out)
    table = pd.read_csv(out).assign(label=0)
    return [
        Found(own.image, table.loc[table["image_path"] == own.name, [*SIDES, "label", "score"]].to_numpy(float))
        for own in truths
    ]


def accuracy(name: str, found: list[Found], truths: list[Found]) -> dict:
    pairs = list(zip(found, truths, strict=True))
    right = sum(matches(ours.trees, true.trees, by_centre=bool(SETS[name][2])).sum() for ours, true in pairs)
    counts = np.array([[len(own.trees) for own in pair] for pair in pairs])
    scores = {"images": len(pairs), "trees": counts[:, 1].sum(), "detected / true": np.divide(*counts.sum(0))}
    scores |= {"F1": 2 * right / counts.sum()}
    if name == PUGLIA:
        parcels = pd.read_csv(real_data() / f"data/trees/{name}/parcels.csv", index_col="image_path")
        errors = np.abs(counts[:, 0] - counts[:, 1]) / parcels["area_ha"][[own.name for own in truths]]
        scores |= {"mean error / ha": errors.mean(), "median error / ha": errors.median()}
    return scores


def orchard_share(name: str, found: list[Found]) -> float:
    """Return the share of the groves, or else of the images, that is called orchard. No parcel outline is given."""
    groves = gpd.read_file(real_data() / f"data/trees/{PUGLIA}/parcels.geojson")
    called = whole = 0
    for own in found:
        orchards = orchards_of([own])
        if name == PUGLIA:
            ground = groves[groves["parcel"].astype(str) == Path(own.name).stem].to_crs(orchards.crs).union_all()
            called = called + shapely.intersection(orchards.union_all(), ground).area
            whole = whole + ground.area
        else:
            called += orchards.area.sum()
            whole += np.prod(own.image.box.shape) * np.prod(own.image.pixel_metres)
    return called / whole


def main() -> None:
    scores = []
    shares = []
    with Reader() as reader:
        for name in SETS:
            folder, test = split(name)
            seconds = train(name, name, folder, *(() if name == PUGLIA else SHORT))
            truths = true_trees(name, test, reader)
            found = detected(name, truths)
            scores.append({"set": name, "seconds": seconds, **accuracy(name, found, truths)})
            if name.startswith(("neon", "naip")):
                # A detector that finds little would call little an orchard, so the annotations are tried too.
                truths = true_trees(name, [*test, *folder.iterdir()], reader)
                found = detected(name, truths)
            if name.startswith(("puglia", "neon", "naip")):
                both = {"from detections": orchard_share(name, found), "from annotations": orchard_share(name, truths)}
                shares.append({"called orchard": name, **both})
    show(scores)
    show(shares)
