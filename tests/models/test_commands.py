"""Training and prediction on plain files, in a folder that is no workspace."""

import geopandas as gpd
import mlflow
import numpy as np
import pandas as pd
import pytest
import rasterio

from eo_stats.core.settings import Tracking
from eo_stats.models.registry import Registry
from tests.helpers import invoke, write_raster

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("models")]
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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    image, labels = fields(0)
    labels[:40] = 0
    write_raster(folder / "a.tif", image, names=["B04", "B08"])
    write_raster(folder / "a_labels.tif", labels.repeat(2, 0).repeat(2, 1), size=5)
    invoke(
        "train",
        "land-cover",
        "--image",
        folder / "a.tif",
        "--labels",
        folder / "a_labels.tif",
        "--name",
        "cover",
        *QUICK,
        60,
        home=folder,
    ).ok()
    tables = []
    for seed in range(3):
        image, boxes = grove(seed)
        write_raster(folder / f"groves/{seed}.tif", image, west=600_000 + 100 * seed, size=0.2)
        tables.append(
            pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"]).assign(image_path=f"{seed}.tif", label="Tree")
        )
    pd.concat(tables).to_csv(folder / "boxes.csv", index=False)
    invoke(
        "train",
        "trees",
        "--images",
        folder / "groves",
        "--annotations",
        folder / "boxes.csv",
        "--name",
        "groves",
        *QUICK,
        60,
        home=folder,
    ).ok()
    return folder


def segment(folder, image, model="cover"):
    result = invoke("segment", image, "--model", model, "--out", image.parent / "maps", home=folder)
    if result.status:
        return result
    with rasterio.open(image.parent / "maps" / image.name) as classes:
        return classes.read(1, masked=True)


@pytest.mark.parametrize("zoom", [1, 2])
def test_the_map_holds_the_legends_codes_on_the_images_own_pixels(folder, tmp_path, zoom):
    image, truth = (values.repeat(zoom, -1).repeat(zoom, -2) for values in fields(1, 208))
    image[:, :33, :51] = 0
    found = segment(
        folder, write_raster(tmp_path / "b.tif", image[::-1], size=10 / zoom, names=["nir", "red"], nodata=0)
    )
    assert (found.mask == (image[0] == 0)).all()
    assert set(np.unique(found.compressed())) == {11, 31, 311}
    assert (found == truth).mean() > 0.95


def test_images_that_do_not_suit_the_model_are_refused(folder, tmp_path):
    image, _ = fields(1)
    segment(folder, write_raster(tmp_path / "b.tif", image, names=["red", "green"])).refused("b.tif", "needs red, nir")
    segment(folder, write_raster(tmp_path / "b.tif", image / 1e4, names=["red", "nir"])).refused("b.tif", "average")
    segment(folder, write_raster(tmp_path / "b.tif", image, crs=None)).refused("b.tif", "no coordinate system")
    segment(folder, tmp_path / "absent.tif").refused("absent.tif")
    segment(folder, folder / "a.tif", "cuver").refused("Did you mean 'cover'")
    segment(folder, folder / "a.tif", "groves").refused("eo-stats detect")
    invoke("segment", folder / "a.tif", "--model", "cover", "--out", folder, home=folder).refused("would replace")


def test_mlflow_holds_the_run_and_a_model_that_pyfunc_loads_without_pickles(folder):
    registry = Registry(folder, Tracking())
    version = registry.resolve("models:/cover/latest")
    run = mlflow.get_run(version.run_id).data
    assert (run.params["steps"], run.params["classes"]) == ("60", "['11', '31', '311']")
    assert {"loss", "miou", "iou_311"} <= set(run.metrics)
    image, truth = fields(2)
    assert (mlflow.pyfunc.load_model(version.uri).predict(image) == truth).mean() > 0.95
    assert not [path for path in (folder / "mlflow").rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]


@pytest.mark.parametrize("form", ["plain", "16 bits", "4 bands", "finer", "no crs"])
def test_every_tree_is_found_once_whatever_the_pictures_form(folder, tmp_path, form):
    image, boxes = grove(7, 640)
    options = {"size": 0.2, "crs": None if form == "no crs" else "EPSG:32631"}
    if form == "16 bits":
        image = image.astype(np.uint16) * 257
    if form == "4 bands":
        image = np.concatenate([image, image[1:2]])
    if form == "finer":
        image, options = image.repeat(2, 1).repeat(2, 2), {"size": 0.1}
    invoke(
        "detect",
        write_raster(tmp_path / "g.tif", image, **options),
        "--model",
        "groves",
        "--out",
        tmp_path / "t.gpkg",
        home=folder,
    ).ok()
    trees = gpd.read_file(tmp_path / "t.gpkg")
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    x, y = centres.T if form == "no crs" else (600_000 + 0.2 * centres[:, 0], 5_000_000 - 0.2 * centres[:, 1])
    assert len(trees) == pytest.approx(len(boxes), rel=0.03)
    assert len(boxes) > 300
    assert gpd.GeoSeries.from_xy(x, y).intersects(trees.union_all()).mean() > 0.97
    assert set(trees["image"]) == {"g.tif"}


def test_a_picture_without_trees_gives_an_empty_layer(folder, tmp_path):
    bare = write_raster(tmp_path / "g.tif", np.full((3, 90, 70), 170, np.uint8), size=0.2)
    invoke("detect", bare, "--model", "groves", "--out", tmp_path / "t.gpkg", home=folder).ok()
    assert gpd.read_file(tmp_path / "t.gpkg").empty


def test_deepforests_network_trains_and_loads_by_the_same_path(folder, tmp_path):
    arguments = (
        "--images",
        folder / "groves",
        "--annotations",
        folder / "boxes.csv",
        "--name",
        "retina",
        "--architecture",
        "deepforest",
    )
    invoke("train", "trees", *arguments, *QUICK, 2, home=folder).ok()
    small = write_raster(tmp_path / "g.tif", grove(9, 96)[0], size=0.2)
    invoke("detect", small, "--model", "retina/1", "--out", tmp_path / "t.gpkg", home=folder).ok()
    assert {"image", "score", "geometry"} <= set(gpd.read_file(tmp_path / "t.gpkg"))
