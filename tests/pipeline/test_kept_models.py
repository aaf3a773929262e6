"""A published month keeps its model."""

import shutil

import mlflow
import pytest

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import make_plan
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.champion import explaining_kept_model, resolve_model
from eo_stats.pipeline.product import product_named
from tests.helpers import edit, preprocess, produce

pytestmark = pytest.mark.slow
PUBLISHED = "2023-06"


@pytest.fixture
def registry(home):
    """The workspace's registry, after the promotion of land-cover/2."""
    registry = Registry.of(Workspace.open(home))
    with registry.run("land-cover") as run:
        newer = run.register(registry.load(registry.resolve("land-cover/1")))
    registry.set_alias(newer, "champion")
    return registry


def model_of(home, month, *asked):
    plan = make_plan(Workspace.open(home), "land_use", Month.parse(month))
    return ImageModel(plan.store, resolve_model(product_named("land_use"), plan, *asked)).metadata["label"]


def delete_first(registry):
    mlflow.MlflowClient(registry.uri, registry.uri).delete_model_version("land-cover", "1")


def test_a_rerun_keeps_its_model_after_a_promotion_and_a_deletion_and_says_so(home, registry, monkeypatch):
    said = []
    monkeypatch.setattr(progress, "listeners", [lambda _, message: said.append(message)])
    delete_first(registry)
    vintage = produce(home, "land_use", PUBLISHED)
    assert (vintage.number, vintage.lineage["model"]["label"]) == (1, "land-cover/1")
    assert any("Model: land-cover/1" in line and "--model land-cover/2" in line for line in said)
    assert model_of(home, PUBLISHED, "land-cover") == "land-cover/2"


def test_a_backfill_gives_one_version_to_the_new_months_and_to_all_if_it_names_one(home, registry):
    assert [model_of(home, month, None, "a") for month in (PUBLISHED, "2024-05")] == ["land-cover/1", "land-cover/2"]
    assert model_of(home, PUBLISHED, "land-cover", "b") == "land-cover/2"
    registry.set_alias(registry.resolve("land-cover/1"), "champion")
    assert model_of(home, "2024-06", None, "a") == "land-cover/2"


def test_a_lost_copy_comes_back_from_mlflow_and_no_other_model_takes_its_place(home, registry):
    shutil.rmtree(home / "store/models")
    assert model_of(home, PUBLISHED) == "land-cover/1"
    shutil.rmtree(home / "store/models")
    delete_first(registry)
    with pytest.raises(ModelError, match=r"no longer has that model.*--model"):
        model_of(home, PUBLISHED)


def test_a_kept_model_that_no_longer_suits_the_settings_names_the_way_out(home):
    edit(home, '"nir", "swir16"]', '"nir"]')
    plan, imagery = preprocess(home, "land_use", PUBLISHED)
    model = resolve_model(product_named("land_use"), plan)
    metadata = ImageModel(plan.store, model).metadata
    with pytest.raises(ModelError, match=r"has the bands.*--model"), explaining_kept_model(plan, metadata):
        product_named("land_use").predict(plan, imagery, model, 0)
    edit(home, "[land_use]", "[land_use]\nresolution = 20")
    with pytest.raises(ModelError, match=r"pixels of 10.0 m.*--model"):
        model_of(home, PUBLISHED)
