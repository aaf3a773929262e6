import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from eo_stats.core.errors import DesignError, InputError, ModelError
from eo_stats.core.nomenclatures import CODE_LISTS
from eo_stats.core.workspace import Workspace
from eo_stats.demo.create import beside_truth
from eo_stats.earth.geo.crs import hectares
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.ml.registry import Registry
from eo_stats.pipeline.samples.versions import Samples
from tests.helpers import edit, physical, produce, rows, train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


@pytest.mark.parametrize(("product", "period"), [("land_use", "2024-06"), ("orchards", "2024-06")])
def test_a_second_run_reads_no_pixels_and_publishes_nothing(home, monkeypatch, product, period):
    first = produce(home, product, period)
    files = sorted(home.glob("store/**/*"))
    monkeypatch.setattr("rasterio.io.DatasetReader.read", lambda *_, **__: pytest.fail("pixels were read"))
    assert produce(home, product, period).record == first.record
    assert sorted(home.glob("store/**/*")) == files


def test_a_month_without_a_new_flight_does_no_pixel_work_and_is_provisional(home, monkeypatch):
    june = produce(home, "orchards", "2024-06")
    monkeypatch.setattr(ImageModel, "runner", property(lambda _: pytest.fail("the model ran")))
    july = produce(home, "orchards", "2024-07")
    assert july.lineage["map"] == june.lineage["map"]
    assert set(july.table(confidential=True)["quality"]) <= {"provisional", "missing"}
    assert (
        rows(july.table(confidential=True), "trees", "commune")["value"].tolist()
        == rows(june.table(confidential=True), "trees", "commune")["map_count"].tolist()
    )


def test_estimates_agree_with_the_truth_and_add_up_to_true_hectares(home):
    table = produce(home, "land_use", "2024-06").table()
    areas, communes = beside_truth(home, table), gpd.read_file(home / "inputs/communes.gpkg")
    assert areas["truth"].between(areas["ci_low"], areas["ci_high"]).sum() >= len(areas) - 1
    assert (areas["value"] - areas["truth"]).abs().sum() < (areas["map_count"].fillna(0) - areas["truth"]).abs().sum()
    by_commune = rows(table, level="commune").groupby("territory")["value"].sum()
    assert by_commune.to_numpy() == pytest.approx(hectares(communes.geometry.to_numpy(), "EPSG:2154"), rel=1e-6)
    assert by_commune.sum() != pytest.approx(communes.area.sum() / 1e4, rel=1e-3)
    assert set(rows(table, "flow")["since"]) == {"2023-06"}
    assert set(table["data"]) == {"simulated"}


def test_the_tiling_does_not_show_in_the_figures(home):
    before = {
        product: produce(home, product, period)
        for product, period in (("land_use", "2023-06"), ("orchards", "2024-06"))
    }
    edit(home, "tile_size = 128", "tile_size = 1024", "tile_size = 768", "tile_size = 352")
    land, trees = produce(home, "land_use", "2023-06"), produce(home, "orchards", "2024-06")
    moved = (rows(land.table())["map_count"] - rows(before["land_use"].table())["map_count"]).abs().sum()
    assert moved < 0.01 * rows(land.table())["value"].sum()
    assert trees.table(confidential=True)["map_count"][0] == pytest.approx(
        before["orchards"].table(confidential=True)["map_count"][0], abs=1
    )
    assert (
        rows(trees.table(confidential=True), "trees", "commune")["map_count"].sum()
        == trees.table(confidential=True)["map_count"][0]
        > 100
    )
    detected = [
        read_features(side.store, f"{side.lineage['map']}/trees.parquet") for side in (trees, before["orchards"])
    ]
    assert len(detected[0]) == pytest.approx(len(detected[1]), abs=1)


def test_a_late_scene_makes_a_revision_and_leaves_the_first_vintage_alone(home):
    # With earlier labels the areas would be chained, and no scene could move them.
    edit(home, '[[land_use.reference]]\nperiod = "2023-06"\nfile = "inputs/truth-2023.tif"', "")
    path = home / "inputs/sentinel-2/catalog.json"
    whole = path.read_text()
    path.write_text(
        json.dumps({"links": [link for link in json.loads(whole)["links"] if "20240626" not in link["href"]]})
    )
    first = produce(home, "land_use", "2024-06")
    files = {file: file.read_bytes() for file in (home / "store" / first.key).iterdir()}
    path.write_text(whole)
    second = produce(home, "land_use", "2024-06")
    assert (first.number, second.number) == (1, 2)
    assert all(file.read_bytes() == content for file, content in files.items())
    revised = rows(pd.read_csv(home / "store" / second.key / "revisions.csv", dtype={"category": str})).set_index(
        "category"
    )
    moved = rows(second.table()).set_index("category")["value"] - rows(first.table()).set_index("category")["value"]
    quotable = (revised["quote"] == "figure") & (revised["quote_before"] == "figure")
    expected = moved[revised.index].where(quotable)
    assert revised["revision"].to_numpy() == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert revised["revision"].abs().max() > 0


def test_a_failure_while_publishing_leaves_no_vintage(home, monkeypatch):
    monkeypatch.setattr("eo_stats.publication.vintage_files.write_pages", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        produce(home, "land_use", "2024-07")
    assert not list(home.glob("store/published/land_use/2024-07/**/*"))


def test_ground_without_imagery_is_sampled_and_never_counted_as_nothing(home):
    import rasterio

    for path in home.glob("inputs/sentinel-2/*2023*/SCL.tif"):
        with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as mask:
            mask.write(np.where(np.indices(mask.shape)[1] > 0.83 * mask.width, 9, mask.read(1)).astype(np.uint8), 1)
    edit(home, "size = 600", "size = 601")
    vintage = produce(home, "land_use", "2023-06")
    areas = rows(vintage.table())
    assert 0.8 < areas["coverage"].iloc[0] < 0.95
    assert areas["map_count"].sum() == pytest.approx(areas["value"].sum() * areas["coverage"].iloc[0])
    assert Samples(vintage.store, "land_use").latest().units["stratum"].str.endswith("unmapped").any()


def test_a_reference_that_covers_part_of_the_territory_is_refused(home):
    gpd.read_file(home / "inputs/communes.gpkg")[:4].assign(CLASS=21).to_file(home / "declared.gpkg")
    edit(home, "inputs/truth-2024.tif", "declared.gpkg")
    with pytest.raises(InputError, match=r"declared\.gpkg has no class at"):
        produce(home, "land_use", "2024-06")


def train_inside(home):
    communes = gpd.read_file(home / "inputs/communes.gpkg")
    communes.iloc[:2].to_file(home / "inputs/land-training.gpkg")
    edit(home, "[land_use]", '[land_use]\nmodel = "inside"', "steps = 60", "steps = 5")
    return communes.geometry[:2].union_all()


def test_training_inside_the_territory_leaves_the_sampled_points_unseen(home):
    ground = train_inside(home)
    version = train(home, "land_use")
    assert set(rows(produce(home, "land_use", "2023-06", version.label).table())["method"]) == {"stratified"}
    shutil.rmtree(home / "store/samples")
    vintage = produce(home, "land_use", "2023-06")
    units = Samples(vintage.store, "land_use").latest().units
    inside = shapely.contains_xy(ground, units["x"], units["y"])
    assert inside.sum() >= 4
    assert units["stratum"].str.endswith("reserve").tolist() == inside.tolist()
    assert rows(vintage.table(), "overall_accuracy")["n_category"].item() == (~inside).sum()


def test_a_model_that_learnt_the_samples_points_is_refused(home):
    train_inside(home)
    (home / "store/samples").rename(home / "kept")
    version = train(home, "land_use")
    (home / "kept").rename(home / "store/samples")
    with pytest.raises(DesignError, match=r"inside/1 was trained on \d+ points"):
        produce(home, "land_use", "2023-06", version.label)


def test_annotated_ground_inside_the_territory_is_counted_in_full(home):
    parts = [gpd.read_file(home / f"inputs/orchard-{name}.gpkg") for name in ("training", "territory")]
    pd.concat(parts).to_file(home / "inputs/orchard-territory.gpkg")
    vintage = produce(home, "orchards", "2024-06")
    sample = Samples(vintage.store, "orchards").latest()
    annotated = sample.units["stratum"] == "annotated"
    assert (
        shapely.union_all(shapely.from_wkb(sample.units["outline"][annotated]))
        .buffer(0.1)
        .contains(parts[0].geometry[0])
    )
    assert (~annotated).sum() == 30
    total = vintage.table(confidential=True).iloc[0]
    truth = gpd.read_file(home / "inputs/trees.gpkg").centroid.intersects(pd.concat(parts).union_all()).sum()
    assert abs(total["value"] - truth) < 4 * total["se"] + 1


def test_a_run_follows_the_champion_and_a_moved_workspace_keeps_its_models(home, produced):
    registry = Registry.of(Workspace.open(home))
    with registry.run("land-cover") as run:
        newer = run.register(registry.load(registry.resolve("land-cover@champion")))
    assert produce(home, "land_use", "2023-06").lineage["model"]["label"] == "land-cover/1"
    registry.set_alias(newer, "champion")
    assert produce(home, "land_use", "2024-06").lineage["model"]["label"] == "land-cover/2"
    assert len(list(home.glob("mlflow/**/card.json"))) == len(list(produced.glob("mlflow/**/card.json"))) + 1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"nir", "swir16"]', '"nir"]', "has the bands blue, green, red, nir, but land-cover/1 needs"),
        ("[land_use]", '[land_use]\nnomenclature = "flair19"', "which flair19 lacks"),
        ("[land_use]", "[land_use]\nresolution = 20", "pixels of 10.0 m"),
        ("[land_use]", '[land_use]\nmodel = "trees"', "a model of trees"),
        ("[land_use]", '[land_use]\nmodel = "land-cover/7"', "no version 7"),
    ],
)
def test_a_model_that_does_not_suit_is_refused(home, old, new, words):
    edit(home, old, new)
    with pytest.raises(ModelError, match=words):
        produce(home, "land_use", "2024-06")


def test_zones_that_overlap_are_refused_and_ground_outside_them_gets_a_row(home):
    communes = gpd.read_file(home / "inputs/communes.gpkg")
    edit(home, "[sources.sentinel_2]", '[zones.park]\nfile = "parks.gpkg"\n\n[sources.sentinel_2]')
    communes[:2].assign(geometry=communes.buffer(100)).to_file(home / "parks.gpkg")
    with pytest.raises(InputError, match=r"parks\.gpkg: the zones S0. and S0. overlap"):
        produce(home, "land_use", "2023-06")
    communes[:1].assign(geometry=communes.centroid.buffer(300)).to_file(home / "parks.gpkg")
    table = produce(home, "land_use", "2023-06").table()
    parks = rows(table, level="park").groupby("territory")["value"].sum()
    assert parks.index.tolist() == ["S01", "rest"]
    assert parks.sum() == pytest.approx(rows(table)["value"].sum())


def test_maps_are_stored_with_their_confidence(home):
    vintage = produce(home, "land_use", "2023-06")
    key = next(iter(vintage.store.output(vintage.lineage["map"], dict).metadata["tiles"].values()))
    confidence, chances = (
        physical(vintage.store.href(f"{key}/{name}.tif")) for name in ("confidence", "probabilities")
    )
    assert np.nanmax(np.abs(chances.max(0) - confidence[0])) < 0.011
    with Reader() as reader:
        assert reader.use(vintage.store.href(f"{key}/classes.tif"), lambda dataset: dataset.colormap(1)[70]) == (
            59,
            130,
            196,
            255,
        )


def test_a_temporal_model_sees_the_last_twelve_months_and_parcels_take_one_class(home):
    fields = gpd.read_file(home / "inputs/communes.gpkg").iloc[:1]
    fields.to_file(home / "fields.gpkg")
    edit(home, "[land_use]", '[land_use]\nmodel = "seasons"\nparcels = "fields.gpkg"\nsmoothing = 1')
    edit(home, "steps = 60", 'steps = 60\narchitecture = "temporal"')
    vintage = produce(home, "land_use", "2024-06")
    counts = rows(vintage.table(), level="commune").pivot(index="territory", columns="category", values="map_count")
    assert {scene["acquired"][:7] for scene in vintage.lineage["imagery"]["scenes"]} == {"2024-05", "2024-06"}
    assert vintage.lineage["model"]["scores"]["accuracy"] > 0.6
    # That commune lies on several tiles.
    assert ((counts > 0.5).sum(axis=1) == 1).tolist() == [True] + [False] * 5
    edit(home, 'model = "seasons"', 'model = "seasons"\nseries = false\nfill_months = 0\nmin_coverage = 0.5')
    with pytest.raises(ModelError, match="series = true"):
        produce(home, "land_use", "2024-06")


def test_a_new_colour_reaches_the_stored_maps_and_moves_no_figure(home):
    before = produce(home, "land_use", "2023-06")
    classes = (CODE_LISTS / "teruti13.csv").read_text(encoding="utf-8")
    (home / "teruti13.csv").write_text(classes.replace("#3b82c4", "#000001"), encoding="utf-8")
    edit(home, "[land_use]", '[land_use]\nnomenclature = "teruti13.csv"')
    after = produce(home, "land_use", "2023-06")
    colours = set()
    for path in home.glob("store/maps/*/*/classes.tif"):
        with Reader() as reader:
            colours.add(reader.use(str(path), lambda dataset: dataset.colormap(1)[70][:3]))
    assert colours == {(59, 130, 196), (0, 0, 1)}
    assert after.record["substance"] == before.record["substance"]
