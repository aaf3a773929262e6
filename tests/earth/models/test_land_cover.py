"""Land-cover training and prediction on plain files, in a folder that is no workspace."""

import geopandas as gpd
import mlflow
import numpy as np
import pytest
import shapely
import torch

from eo_stats.core.settings import TrackingSettings
from eo_stats.ml import trainer
from eo_stats.ml.registry import Registry
from tests.earth.models.pictures import QUICK, fields, segment
from tests.helpers import invoke, write_raster

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("models")]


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
    registry = Registry(folder, TrackingSettings())
    version = registry.resolve("models:/cover/latest")
    run = mlflow.get_run(version.run_id).data
    assert (run.params["steps"], run.params["classes"]) == ("60", "['11', '31', '311']")
    assert {"training_loss", "validation_miou", "validation_iou_311", "final_validation_accuracy"} <= set(run.metrics)
    assert run.tags["mlflow.runName"] == f"{version.label} (unet)"
    assert {"confusion.png", "examples.png"} <= {
        file.path for file in mlflow.artifacts.list_artifacts(run_id=version.run_id)
    }
    assert len(run.params["data"]) > 8
    image, truth = fields(2)
    assert (mlflow.pyfunc.load_model(version.uri).predict(image) == truth).mean() > 0.95
    assert not [path for path in (folder / "mlflow").rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]


def train(folder, name, *options, image=None, labels=None):
    files = ("--image", image or folder / "a.tif", "--labels", labels or folder / "a_labels.tif")
    return invoke("train", "land-cover", *files, "--name", name, *options, home=folder)


@pytest.mark.parametrize("architecture", ["DeepLabV3", "fcn", "lraspp", "random_forest"])
def test_each_architecture_learns_and_runs_by_the_same_commands(folder, tmp_path, architecture):
    image, truth = (values.repeat(4, -1).repeat(4, -2) for values in fields(3, 64))
    files = {"image": write_raster(tmp_path / "b.tif", image), "labels": write_raster(tmp_path / "l.tif", truth)}
    train(folder, architecture, "--architecture", architecture, *QUICK, 30, **files).ok()
    assert (segment(folder, files["image"], architecture) == truth).mean() > 0.85


def test_a_series_tells_classes_apart_by_their_season_despite_missing_months(folder, tmp_path):
    def year(seed, months):
        rng = np.random.default_rng(seed)
        peak = rng.choice([3, 7, 10], (8, 8)).repeat(6, 0).repeat(6, 1)
        values = np.stack([0.2 + 0.6 * np.exp(-((month - peak) ** 2) / 4) for _, month in months])
        values = np.where(rng.random(values.shape) < 0.25, np.nan, values + rng.normal(0, 0.03, values.shape))
        names = [f"ndvi_{year}-{month:02d}" for year, month in months]
        return write_raster(tmp_path / f"{seed}.tif", values.astype(np.float32), names=names, nodata=np.nan), peak

    image, peak = year(0, [(2023, month) for month in range(1, 13)])
    labels = write_raster(tmp_path / "l.tif", peak.astype(np.uint8))
    train(folder, "seasons", "--steps", 60, image=image, labels=labels).ok()
    # Another twelve months, from July, and without December.
    image, peak = year(1, [*((2023, month) for month in range(7, 12)), *((2024, month) for month in range(1, 7))])
    assert (segment(folder, image, "seasons") == peak).mean() > 0.95
    segment(folder, folder / "a.tif", "seasons").refused("has 1 date", "ndvi_2024-06")


def test_an_interrupted_training_resumes_to_the_very_same_weights(folder, monkeypatch):
    train(folder, "whole", *QUICK, 6).ok()
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    step, taken = torch.optim.AdamW.step, []

    def failing(optimiser):
        taken.append(None)
        if len(taken) == 4:
            raise OSError("the power went")
        step(optimiser)

    monkeypatch.setattr(torch.optim.AdamW, "step", failing)
    train(folder, "broken", *QUICK, 6).refused("the power went")
    assert "from step 3 of 6" in train(folder, "broken", *QUICK, 6).err
    registry = Registry(folder, TrackingSettings())
    first, second = (registry.load(registry.resolve(name)).state_dict() for name in ("whole", "broken"))
    assert len(taken) == 7
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_one_command_scores_a_model_on_other_bands_before_and_after_fine_tuning(folder, tmp_path):
    image, truth = fields(5)
    truth = np.where(truth == 311, 70, truth)
    other = write_raster(tmp_path / "b.tif", image[[1, 1, 0]], west=700_000, names=["swir16", "nir08", "red"])
    labels = write_raster(tmp_path / "l.tif", truth, west=700_000)
    said = train(folder, "tuned", "--from", "cover", "--steps", 40, image=other, labels=labels).ok()
    registry = Registry(folder, TrackingSettings())
    card = registry.card(registry.resolve("tuned"))
    assert "cover/1, before fine-tuning" in said
    assert 0.3 < card.scores["accuracy_before"] < 0.9 < card.scores["accuracy"]
    # What the first model learnt from is still training ground, on which no sample may score it.
    assert shapely.contains_xy(card.training_region("EPSG:32631"), [600_800, 700_800], [4_999_000] * 2).all()
    train(folder, "tuned", "--from", "groves").refused("cannot be fine-tuned")


def test_smoothing_removes_specks_and_a_parcel_takes_its_commonest_class(folder, tmp_path):
    image, truth = fields(6)
    image[:, 8::16, 8::16] = np.where(truth[8::16, 8::16] == 311, np.array([400, 3000])[:, None, None], 250)
    train(folder, "pixels", "--architecture", "random-forest").ok()
    path = write_raster(tmp_path / "b.tif", image, names=["red", "nir"])
    plain, smooth = segment(folder, path, "pixels"), segment(folder, path, "pixels", "--smoothing", 2)
    assert (plain != truth)[8::16, 8::16].mean() > 0.5 > 0.05 > (smooth != truth)[8::16, 8::16].mean()
    parcel = gpd.GeoSeries([shapely.box(600_000, 4_999_000, 601_000, 5_000_000)], crs="EPSG:32631")
    parcel.to_crs("EPSG:4326").to_file(tmp_path / "parcels.geojson")
    voted = segment(folder, path, "pixels", "--parcels", tmp_path / "parcels.geojson")
    assert np.unique(voted[:100, :100]).tolist() == [np.bincount(plain[:100, :100].ravel()).argmax()]
    assert (voted[100:] == plain[100:]).all()
