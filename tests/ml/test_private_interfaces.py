"""The uses of private parts of libraries, which a new release of those may break. See tests/test_packaging.py."""

import logging
import os
import shutil

import mlflow
import numpy as np
import pytest
import rasterio
import torch
from rasterio.errors import RasterioError
from rasterio.shutil import copy
from sklearn.ensemble import RandomForestClassifier

from eo_stats.core.settings import TrackingSettings
from eo_stats.earth.geo.gdal import RASTER_ERRORS
from eo_stats.ml import serialisation
from eo_stats.ml.mlflow_internals import relocate_artifacts
from eo_stats.ml.registry import Registry
from tests.earth.models.test_inference import card

PIXELS = np.random.default_rng(0).uniform(0, 255, (600, 3)).astype(np.float32)
LABELS = (PIXELS[:, 0] + PIXELS[:, 1] > 255).astype(int)


def as_image(pixels):
    return pixels.T[None, :, :, None]


@pytest.fixture(scope="module")
def forest():
    network = serialisation.build(card("land_cover", "random-forest"))
    network.fit(as_image(PIXELS[:300]), LABELS[:300], 0)
    return network


def test_a_stored_forest_gives_scikit_learns_own_class_probabilities(forest, tmp_path):
    serialisation.save(forest, tmp_path)
    logits = serialisation.load(tmp_path)(torch.from_numpy(as_image(PIXELS[300:])))
    reference = RandomForestClassifier(100, min_samples_leaf=2, random_state=0).fit(PIXELS[:300], LABELS[:300])
    assert logits.softmax(1)[0, :, :, 0].T.numpy() == pytest.approx(reference.predict_proba(PIXELS[300:]), abs=2e-3)


def test_an_error_of_gdal_that_rasterio_lets_through_is_among_those_that_are_caught(tmp_path):
    (tmp_path / "a.tif").write_text("no raster")
    with pytest.raises(RASTER_ERRORS) as error:
        copy(tmp_path / "a.tif", tmp_path / "b.tif")
    assert not isinstance(error.value, RasterioError)


def test_gdals_messages_reach_the_log_without_their_signatures(tmp_path, caplog):
    with caplog.at_level(logging.INFO), rasterio.Env(), pytest.raises(RASTER_ERRORS):
        rasterio.open(f"{tmp_path}/absent.tif?sig=SECRET")
    assert "absent.tif" in caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.slow
def test_a_moved_registry_finds_its_files_keeps_one_checkpoint_and_exports_no_variable(forest, tmp_path):
    old = tmp_path / "a workspace"
    with Registry(old, TrackingSettings()).run("forest") as run:
        version = run.register(forest)
    # The new path ends with the old one, as in a restored backup.
    new = tmp_path / "backup" / old.relative_to(old.anchor)
    shutil.move(old, new)
    registry = Registry(new, TrackingSettings())
    # As a second task does that started at the same time.
    relocate_artifacts(new / "mlflow/mlflow.db", str(old / "mlflow"), str(new / "mlflow"))
    assert torch.equal(registry.load(version).nodes, forest.nodes)
    for uri in (mlflow.get_run(version.run_id).info.artifact_uri, mlflow.last_logged_model().artifact_location):
        assert uri.startswith(f"{new}/mlflow/")

    with registry.run("forest") as run:
        for step in range(3):
            run.save_checkpoint({"step": torch.tensor(step)})
        assert run.checkpoint() == {"step": 2}
        assert [path.name for path in new.rglob("checkpoints/*")] == ["000003.safetensors"]
        run.register(forest)
    assert list(new.rglob("checkpoints/*")) == []
    assert not old.exists()
    assert "MLFLOW_TRACKING_URI" not in os.environ
