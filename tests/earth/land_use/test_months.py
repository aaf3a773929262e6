"""A simulated workspace through the months, with and without labels."""

import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from eo_stats.api import Project
from eo_stats.core.errors import CoverageError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.demo.create import beside_truth
from eo_stats.earth.models.segmentation import self_training
from eo_stats.earth.tiles.class_maps import Mapper
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.samples.versions import Samples
from tests.helpers import edit, invoke, produce, rows, train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


def test_months_without_labels_are_carried_from_those_with_and_map_only_their_own_scenes(home, monkeypatch):
    earlier = produce(home, "land_use", "2023-05")
    assert set(earlier.table()["method"]) == {"backcast"}
    june = produce(home, "land_use", "2024-06")
    assert 0 < june.lineage["real_change"] <= 1

    mapped = set()
    predicted = Mapper._predicted

    def noted(self, context, box):
        mapped.update(key.split("/")[1] for key in context.values())
        return predicted(self, context, box)

    monkeypatch.setattr(Mapper, "_predicted", noted)
    july = produce(home, "land_use", "2024-07")
    assert mapped == {"2024-07"}
    assert july.lineage["anchor"]["period"] == "2024-06"
    areas = beside_truth(home, july.table())
    assert set(areas["method"]) == {"nowcast"}
    assert (areas["se"].to_numpy() > rows(june.table())["se"].to_numpy()).all()
    assert areas["truth"].between(areas["ci_low"], areas["ci_high"]).sum() >= len(areas) - 1
    assert (areas["value"] - areas["truth"]).abs().sum() < (areas["map_count"] - areas["truth"]).abs().sum()
    assert "Nowcast from June 2024" in july.store.read_bytes(f"{july.key}/report.html").decode()
    assert "those of 2024-06 (vintage 1, sample 1)" in invoke("explain", "land-use", home=home).ok()
    assert Project(home).series("land-use").groupby("period")["break"].all().tolist() == [False, True, False, True]


def test_a_backfill_starts_with_the_month_that_earlier_ones_are_carried_from(simulated):
    months = Month(2023, 4).through(Month(2023, 7))
    order = product_named("land_use").backfill_order(Workspace.open(simulated), months)
    assert [month.month for month in order] == [6, 4, 5, 7]


def test_a_month_of_cloud_keeps_the_map_and_one_that_moves_too_far_is_held(home, monkeypatch):
    monkeypatch.setattr("eo_stats.earth.land_use.plausibility.FEWEST_MONTHS", 1)
    produce(home, "land_use", "2024-05")
    edit(home, "[land_use]", "[land_use]\nmax_map_change = 0.001")
    with pytest.raises(CoverageError, match=r"has moved by .* since 2024-05.*max_map_change"):
        produce(home, "land_use", "2024-06")
    assert (home / "store/holds/pictures/land_use-2024-06.png").read_bytes().startswith(b"\x89PNG")

    edit(home, "max_map_change = 0.001", "")
    for path in home.glob("inputs/sentinel-2/*_202406*/SCL.tif"):
        with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as classes:
            classes.write(np.full((1, *classes.shape), 9, np.uint8))
    imagery = produce(home, "land_use", "2024-06").lineage["imagery"]
    assert imagery["month_coverage"] == 0
    assert imagery["coverage"] > 0.9


def test_a_model_learns_the_months_of_the_next_year_that_the_last_lacks_and_may_take_them_as_a_series(home):
    registry = Registry.of(Workspace.open(home))
    assert registry.card(registry.resolve("land-cover/1")).months == [5, 6]
    version = train(home, "land_use", architecture="temporal", steps=20, period="2023-05")
    assert registry.card(version).dates == 12
    vintage = produce(home, "land_use", "2023-06", version.label)
    assert vintage.lineage["model"]["architecture"] == "temporal"
    assert rows(vintage.table())["map_count"].sum() == pytest.approx(rows(vintage.table())["value"].sum(), rel=0.01)


def test_a_small_training_region_in_the_territory_is_sampled_like_any_other_land(fresh):
    area = gpd.read_file(fresh / "inputs/land-training.gpkg")
    inside = gpd.read_file(fresh / "inputs/communes.gpkg").geometry[0].representative_point().buffer(100)
    area.assign(geometry=shapely.union(area.geometry[0], inside)).to_file(fresh / "area.gpkg")
    shutil.move(fresh / "area.gpkg", fresh / "inputs/land-training.gpkg")
    edit(fresh, "steps = 60", 'architecture = "random-forest"')
    vintage = produce(fresh, "land_use", "2023-06")
    units = Samples(vintage.store, "land_use").latest().units
    trained = shapely.contains_xy(inside.buffer(-10), units["x"], units["y"])
    assert trained.any()
    assert units["unscored"][trained].all()
    assert not units["stratum"].str.contains("reserve").any()
    assert rows(vintage.table(), "overall_accuracy")["n_category"].item() <= (~units["unscored"]).sum()


def test_a_parcel_over_several_tiles_takes_one_class_on_a_map_of_several_months(home):
    gpd.read_file(home / "inputs/communes.gpkg").iloc[:1].to_file(home / "fields.gpkg")
    edit(home, "[land_use]", '[land_use]\nparcels = "fields.gpkg"')
    areas = rows(produce(home, "land_use", "2023-06").table(), level="commune")
    assert (areas["map_count"] > 0.5).groupby(areas["territory"]).sum().eq(1).tolist() == [True] + [False] * 5


def test_a_model_with_few_labels_self_trains_on_the_territory_and_keeps_its_footprint(home, monkeypatch):
    guessed = []
    consensus = self_training._consensus

    def noted(runner, region):
        guessed.append(region.outline)
        return consensus(runner, region)

    monkeypatch.setattr(self_training, "_consensus", noted)
    edit(home, "self_training = false", "fill_months = 1")
    version = train(home, "land_use", steps=4)
    territory = gpd.read_file(home / "inputs/communes.gpkg")
    assert shapely.union_all(guessed).buffer(0.1).contains(territory.union_all())
    footprint = shapely.from_wkt(Registry.of(Workspace.open(home)).card(version).footprint)
    assert not footprint.intersects(territory.to_crs(4326).union_all())

    monkeypatch.setattr("eo_stats.earth.tiles.plan._FEW_LABELS", 1000)
    plan = product_named("land_use").plan_training(Workspace.open(home), Month(2023, 6))
    assert not plan.outline.intersects(territory.union_all())
