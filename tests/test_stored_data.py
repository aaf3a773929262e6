"""A workspace that a released version made, carried on by this one."""

import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch

from eo_stats.api import Project
from eo_stats.core.errors import DamageError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.ml import serialisation
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.vintages import Vintages
from tests.helpers import flipped, invoke, produce, rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released")]


@pytest.fixture
def home(released, tmp_path):
    return shutil.copytree(released / "relabelled", tmp_path / "home")


def test_vintages_of_a_release_open_whole_after_cleaning(home):
    invoke("clean", "--older-than", 0, home=home).ok()
    for product in ("land_use", "orchards"):
        vintage = Vintages(Workspace.open(home).store, product).get()
        assert vintage.is_whole()
        assert all(vintage.store.read_bytes(f"{vintage.key}/{name}") for name in vintage.record["files"])
    assert "sentinel-2" in invoke("series", "land-use", home=home).ok()
    assert "land-cover/1" in invoke("explain", "land-use", home=home).ok()
    assert Project(home).map().values.count()
    invoke("sample", "design", "orchards", home=home).ok()


def test_a_rerun_keeps_a_releases_sample_labels_and_areas(home):
    published = rows(Project(home).indicators("land-use"))
    again = produce(home, "land_use", "2023-06")
    assert again.lineage["sample"]["number"] == 1
    assert len(Samples(again.store, "land_use").latest().labels(Month(2023, 6))) == 12
    assert rows(again.table())["value"].tolist() == pytest.approx(published["value"].tolist())
    assert set(rows(again.table())["method"]) == set(published["method"]) == {"stratified"}
    invoke("sample", "draw", home=home).ok()
    assert Samples(again.store, "land_use").latest().number == 1
    later = produce(home, "land_use", "2024-06")
    assert later.lineage["model"]["label"] == "land-cover/1"
    assert len(rows(later.table(), "flow"))


def test_a_releases_detector_and_plots_still_serve(home):
    before = pd.read_parquet(next(home.glob("store/published/orchards/*/*/indicators.parquet"))).iloc[0]
    trees = produce(home, "orchards", "2024-06")
    assert trees.lineage["sample"]["number"] == 1
    total = trees.table(confidential=True).iloc[0]
    assert total["ci_low"] <= before["value"] <= total["ci_high"]
    (photo,) = home.glob("inputs/bd-ortho/*.jp2")
    said = invoke("detect", photo, "--model", "trees/1", "--out", home / "trees.gpkg", home=home).ok()
    assert int(said.split()[1].replace(",", "")) > before["map_count"]


@pytest.mark.parametrize("name", ["land-cover", "trees"])
def test_mlflow_loads_a_releases_models_and_they_predict_as_they_did(released, home, name):
    example = np.load(released / f"registered/{name}.npz")
    version = Registry.of(Workspace.open(home)).resolve(f"{name}/1")
    output = mlflow.pyfunc.load_model(version.uri).predict(example["pixels"])
    assert len(np.unique(example["output"])) > 2
    assert output == pytest.approx(example["output"], abs=1e-3)


def test_the_weights_of_each_architecture_of_a_release_load_and_give_the_same_output(released):
    folders = sorted((released / "networks").iterdir())
    assert len(folders) == 10
    for folder in folders:
        example = np.load(folder / "example.npz")
        network = serialisation.load(folder)  # which refuses a layer's name that is missing or unknown
        pixels = torch.from_numpy(example["pixels"])
        with torch.no_grad():
            output = network.predict(pixels)[0][0] if network.card.task == "trees" else network(pixels)
        assert len(np.unique(example["output"])) > 10, folder.name
        np.testing.assert_allclose(output, example["output"], rtol=1e-4, atol=1e-5, err_msg=folder.name)


@pytest.mark.parametrize("product", ["land_use", "orchards"])
@pytest.mark.parametrize("name", ["units", "strata"])
def test_a_flipped_bit_in_a_releases_design_is_seen_although_it_has_no_checksum(home, product, name):
    def read():
        return getattr(Samples(store, product).latest(), name)

    store, random = Workspace.open(home).store, np.random.default_rng(0)
    (path,) = home.glob(f"store/samples/{product}/designs/*/{name}.parquet")
    whole, expected, refusals = path.read_bytes(), read(), []
    for _ in range(60):
        path.write_bytes(flipped(whole, random))
        try:
            pd.testing.assert_frame_equal(read(), expected, check_names=False)
        except DamageError as error:
            refusals.append(str(error))
    assert set(refusals) == {str(store.damaged(str(path.relative_to(store.url))))}
