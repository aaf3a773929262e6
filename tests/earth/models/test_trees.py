"""Tree detection on plain files. The numbered tests are faults that DeepForest's users have met."""

import json
import shutil
import tracemalloc

import geopandas as gpd
import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from eo_stats.core.errors import ModelError
from eo_stats.core.settings import TrackingSettings
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.file_inputs import open_runner
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.trees.centernet import CenterNet
from eo_stats.earth.models.trees.deepforest_hub import DeepForestModel
from eo_stats.earth.models.trees.mosaic_detection import detect_images
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.ml import serialisation
from eo_stats.ml.inference import Runner
from eo_stats.ml.registry import Registry
from tests.deepforests import save_as_deepforest, without_downloads
from tests.earth.models.pictures import QUICK, grove
from tests.earth.models.test_inference import card
from tests.helpers import command, invoke, write_raster

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("models")]
IMAGE, BOXES = grove(7, 640)


def detect(folder, *images, model="groves"):
    out = images[0].with_name("trees.gpkg")
    invoke("detect", *images, "--model", model, "--out", out, home=folder).ok()
    return gpd.read_file(out)


def picture(tmp_path, values=IMAGE, name="g.tif", **options):
    return write_raster(tmp_path / name, values, **({"size": 0.2} | options))


def assert_all_found(trees, placed=True):
    centres = (BOXES[:, :2] + BOXES[:, 2:]) / 2
    x, y = (600_000 + 0.2 * centres[:, 0], 5_000_000 - 0.2 * centres[:, 1]) if placed else centres.T
    assert len(trees) == pytest.approx(len(BOXES), rel=0.03)
    assert gpd.GeoSeries.from_xy(x, y).intersects(trees.union_all()).mean() > 0.97


def train(folder, name, *options, annotations=None):
    source = ("--annotations", annotations or folder / "boxes.csv") * ("--teacher" not in options)
    return invoke("train", "trees", "--images", folder / "groves", *source, "--name", name, *options, home=folder)


def in_small_windows(folder, path):
    """Return the trees, the most memory that arrays took, and the shapes that the network saw."""
    runner, shapes = open_runner(Registry(folder, TrackingSettings()), "groves", TREE_DETECTION)[0], []
    runner.network.size, predict = 320, runner.network.predict
    runner.network.predict = lambda images: shapes.append(images.shape[2:]) or predict(images)
    tracemalloc.start()
    with Reader() as reader:
        (found,) = detect_images(runner, [Image.open(str(path), reader).suited_to(runner.network.card, "")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found.trees, peak, shapes


def test_1_memory_does_not_grow_with_the_raster(folder, tmp_path):
    bare = np.full((3, 2560, 2560), 170, np.uint8)
    bare[:, :640, :640] = IMAGE
    small, large = (in_small_windows(folder, picture(tmp_path, values, tiled=True))[1] for values in (IMAGE, bare))
    assert large < 1.5 * small < bare.size * 4


def test_2_an_untiled_raster_is_read_like_any_other(folder, tmp_path):
    assert_all_found(detect(folder, picture(tmp_path, tiled=False, blockysize=1, compress="lzw")))


def test_3_the_work_depends_on_the_area_alone(folder, tmp_path):
    _, _, shapes = in_small_windows(folder, picture(tmp_path))
    assert len(shapes) == 4
    assert len(set(shapes)) == 1


def test_4_a_tree_on_a_seam_of_windows_or_of_files_is_counted_once(folder, tmp_path):
    whole = detect(folder, picture(tmp_path))
    assert len(in_small_windows(folder, picture(tmp_path))[0]) == len(whole)
    # These cuts go through crowns.
    tiles = [
        picture(
            tmp_path,
            IMAGE[:, rows, cols],
            f"{cols.start}-{rows.start}.tif",
            west=600_000 + 0.2 * cols.start,
            north=5_000_000 - 0.2 * rows.start,
        )
        for cols in (slice(0, 301), slice(301, 640))
        for rows in (slice(0, 187), slice(187, 640))
    ]
    trees = detect(folder, *tiles)
    assert_all_found(trees)
    assert len(trees) == pytest.approx(len(whole), abs=1)
    assert trees["image"].nunique() == 4


def test_5_bands_are_taken_by_their_names_in_any_order(folder, tmp_path):
    plain = detect(folder, picture(tmp_path))
    turned = detect(folder, picture(tmp_path, IMAGE[::-1], names=["blue", "green", "red"]))
    assert turned["score"].tolist() == plain["score"].tolist()


def test_6_trees_come_back_on_the_ground_and_in_pixels_only_without_a_crs(folder, tmp_path):
    trees = detect(folder, picture(tmp_path))
    assert (trees.crs, set(trees["image"])) == ("EPSG:32631", {"g.tif"})
    assert_all_found(trees)
    assert_all_found(detect(folder, picture(tmp_path, crs=None)), placed=False)


def test_7_annotations_in_degrees_meet_a_raster_whose_crs_has_a_vertical_part(folder, tmp_path):
    path = picture(tmp_path / "images", crs="EPSG:32631+5773")
    detect(folder, path).to_crs("EPSG:4326").to_file(tmp_path / "trees.geojson")
    files = ("--images", path.parent, "--annotations", tmp_path / "trees.geojson")
    invoke("train", "trees", *files, "--name", "vertical", "--from", "groves", "--steps", 5, home=folder).ok()
    registry = Registry(folder, TrackingSettings())
    assert registry.card(registry.resolve("vertical")).scores["f1"] > 0.9


def test_8_another_resolution_is_brought_to_the_models(folder, tmp_path):
    assert_all_found(detect(folder, picture(tmp_path, IMAGE.repeat(2, 1).repeat(2, 2), size=0.1)))
    coarse = IMAGE.reshape(3, 320, 2, 320, 2).mean((2, 4)).astype(np.uint8)
    assert_all_found(detect(folder, picture(tmp_path, coarse, size=0.4)))


def test_9_four_bands(folder, tmp_path):
    assert_all_found(detect(folder, picture(tmp_path, np.concatenate([IMAGE, IMAGE[1:2]]))))


@pytest.mark.parametrize("white", [4095, 65535])
def test_10_more_than_eight_bits(folder, tmp_path, white):
    assert_all_found(detect(folder, picture(tmp_path, (IMAGE / 255 * white).astype(np.uint16))))


def test_a_pixel_of_glint_changes_neither_detection_nor_training(folder, tmp_path):
    reflectance = (IMAGE / 255).astype(np.float32)
    reflectance[:, 3, 3] = 1.6
    path = picture(tmp_path / "images", reflectance)
    trees = detect(folder, path)
    assert_all_found(trees)
    trees.to_file(tmp_path / "trees.geojson")
    files = ("--images", path.parent, "--annotations", tmp_path / "trees.geojson")
    invoke("train", "trees", *files, "--name", "glint", *QUICK, 1, home=folder).ok()
    registry = Registry(folder, TrackingSettings())
    assert registry.card(registry.resolve("glint")).mean == pytest.approx(IMAGE.mean((1, 2)), rel=0.01)


@pytest.mark.parametrize("name", ["compact", "deepforest", "faster-rcnn", "ssd"])
def test_11_no_detector_caps_the_trees_of_a_window(name):
    torch.manual_seed(0)
    network = serialisation.build(card("trees", name, classes=["Tree"], threshold=0.001)).eval()
    if name == "deepforest":  # its smallest boxes are too large for 300 of them to fit a small picture
        network.detector.nms_thresh = 0.5
    noise = (
        np.random.default_rng(0).uniform(0, 255, (3, *[128 if name == "deepforest" else 384] * 2)).astype(np.float32)
    )
    ((_, (trees,)),) = Runner(network).run([(0, noise)])
    assert len(trees) > 300


def test_12_empty_land_is_learnt_from_and_gives_an_empty_layer(folder, tmp_path):
    bare = picture(shutil.copytree(folder / "groves", tmp_path / "images"), np.full((3, 200, 170), 170, np.uint8))
    (tmp_path / "boxes.csv").write_text((folder / "boxes.csv").read_text() + "0,0,0,0,g.tif,Tree\n")
    files = ("--images", bare.parent, "--annotations", tmp_path / "boxes.csv")
    invoke("train", "trees", *files, "--name", "empty", "--from", "groves", "--steps", 5, home=folder).ok()
    registry = Registry(folder, TrackingSettings())
    pixels = [int(mlflow.get_run(registry.resolve(name).run_id).data.params["pixels"]) for name in ("empty", "groves")]
    assert pixels[0] - pixels[1] == pytest.approx(200 * 170, rel=0.02)
    assert detect(folder, bare, model="empty").empty


def test_13_there_is_one_threshold_and_it_makes_the_count_right(folder, tmp_path):
    registry = Registry(folder, TrackingSettings())
    version = registry.resolve("groves")
    described, metrics = registry.card(version), mlflow.get_run(version.run_id).data.metrics
    assert min(described.scores[name] for name in ("precision", "recall", "map")) > 0.9
    assert detect(folder, picture(tmp_path))["score"].min() >= round(described.threshold, 4)
    assert {f"validation_{name}" for name in ("precision", "recall", "f1", "map", "count_error")} <= set(metrics)


@pytest.mark.parametrize("architecture", ["faster-rcnn", "ssd"])
def test_torchvisions_detectors_learn_on_the_same_split(folder, architecture):
    train(folder, architecture, "--architecture", architecture, *QUICK, 40).ok()
    registry = Registry(folder, TrackingSettings())
    first, second = (mlflow.get_run(registry.resolve(name).run_id).data for name in (architecture, "groves"))
    assert first.params["data"] == second.params["data"]
    assert first.metrics["validation_f1"] > 0.7


def test_a_detector_learns_from_points_or_from_another_model(folder, tmp_path):
    boxes = pd.read_csv(folder / "boxes.csv")
    boxes.assign(x=boxes["xmin"] + 8, y=boxes["ymin"] + 8)[["image_path", "x", "y"]].to_csv(
        tmp_path / "points.csv", index=False
    )
    train(folder, "points", *QUICK, 50, annotations=tmp_path / "points.csv").ok()
    train(folder, "pupil", "--teacher", "groves", *QUICK, 50).ok()
    for name in ("points", "pupil"):
        assert_all_found(detect(folder, picture(tmp_path), model=name))
    registry = Registry(folder, TrackingSettings())
    assert registry.card(registry.resolve("pupil")).origin == "model-labelled by groves/1"
    assert isinstance(registry.load(registry.resolve("pupil")), CenterNet)


@pytest.mark.parametrize("suffix", [".csv", ".json", ".gpkg"])
def test_detections_go_out_for_correction_and_come_back(folder, tmp_path, suffix):
    from eo_stats.earth.models.trees.annotations import read_annotations

    path, out = picture(tmp_path), tmp_path / f"trees{suffix}"
    invoke("detect", path, "--model", "groves", "--out", out, home=folder).ok()
    if suffix == ".json":  # Label Studio turns accepted predictions into annotations
        out.write_text(
            json.dumps([task | {"annotations": task["predictions"]} for task in json.loads(out.read_text())])
        )
    with Reader() as reader:
        back = read_annotations(out).on("g.tif", Image.open(str(path), reader).box)
    nearest = np.abs(back[:, None, :4] - BOXES).max(2).min(1)
    assert len(back) == pytest.approx(len(BOXES), rel=0.03)
    assert np.median(nearest) < 3


@pytest.fixture(scope="module")
def saved(folder, tmp_path_factory):
    """A model that was trained here, and saved by DeepForest itself."""
    train(folder, "retina", "--architecture", "deepforest", *QUICK, 2).ok()
    registry = Registry(folder, TrackingSettings())
    return save_as_deepforest(registry.load(registry.resolve("retina")), tmp_path_factory.mktemp("hub") / "olives")


@pytest.fixture
def no_download(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, *_, **__: pytest.fail(f"{url} was asked for"))


def test_deepforests_older_files_load_and_one_that_lacks_a_layer_is_refused(saved, tmp_path, no_download):
    weights = load_file(saved / "model.safetensors")
    shutil.copy(saved / "config.json", tmp_path)
    older = {f"model.{name}": values for name, values in weights.items()}
    save_file(older, tmp_path / "model.safetensors")
    loaded = DeepForestModel.find(str(tmp_path)).network().detector.state_dict()
    assert all(torch.equal(loaded[name], weights[name]) for name in loaded)
    del older["model.backbone.body.conv1.weight"]
    save_file(older, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="is not a RetinaNet saved by DeepForest"):
        DeepForestModel.find(str(tmp_path)).network()


def test_deepforests_own_files_give_deepforests_own_boxes(saved, no_download):
    from deepforest.models.retinanet import RetinaNetHub

    with without_downloads():
        theirs = RetinaNetHub.from_pretrained(saved).eval()
    ours, image = DeepForestModel.find(str(saved)).network(), torch.from_numpy(IMAGE[:, :96, :96]).float()
    # `predict_tile` doubles its patches of 400 pixels.
    theirs.transform.min_size, theirs.score_thresh = (192,), 0.001
    theirs.topk_candidates = theirs.detections_per_img = 10**6
    ours.card = ours.card.model_copy(update={"threshold": 0.001})
    with torch.no_grad():
        (wanted,), ((found,),) = theirs([image / 255]), ours.predict(image[None])
    assert len(found) == len(wanted["boxes"]) > 3
    assert found[:3, :4].numpy() == pytest.approx(wanted["boxes"][:3].numpy(), abs=0.05)


def test_the_hubs_model_is_registered_with_its_revision_and_can_be_fine_tuned(folder, saved, tmp_path):
    cache, commit = tmp_path / "hub/models--weecology--deepforest-tree", "0123456789" * 4
    shutil.copytree(saved, cache / "snapshots" / commit)
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text(commit)
    offline, path = {"HF_HUB_CACHE": str(cache.parent), "HF_HUB_OFFLINE": "1"}, picture(tmp_path, IMAGE[:, :48, :48])
    arguments = ("detect", path, "--out", tmp_path / "t.gpkg", "--model")
    command(*arguments, "weecology/deepforest-tree", home=folder, **offline).ok()
    command(*arguments, "weecology/absent", home=folder, **offline).refused("weecology/absent", "model.safetensors")
    files = ("--images", path.parent, "--annotations", tmp_path / "few.csv")
    (tmp_path / "few.csv").write_text("image_path,xmin,ymin,xmax,ymax\ng.tif,12,12,28,28")
    invoke("train", "trees", *files, "--name", "local", "--from", "deepforest-tree", "--steps", 1, home=folder).ok()
    registry = Registry(folder, TrackingSettings())
    tuned = registry.card(registry.resolve("local"))
    assert (tuned.origin, tuned.base, tuned.resolution) == (
        f"weecology/deepforest-tree@{commit}",
        "deepforest-tree/1",
        0.1,
    )
