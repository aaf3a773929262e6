"""The orchards and the cadastre, on the simulated valley."""

import io
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.features import geometry_mask

from eo_stats.demo.create import beside_truth
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.pipeline.champion import resolve_model
from eo_stats.pipeline.product import product_named
from tests.helpers import edit, invoke, preprocess, produce, rows, train

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


def layer(home, vintage, name):
    return gpd.read_file(home / "store" / vintage.confidential_key / f"{vintage.record['product']}.gpkg", layer=name)


def fly_earlier(home, without):
    """Add a flight of 2021, in which meadow covers some shapes, and make both flights plain orthophotos."""
    (source,) = home.glob("inputs/bd-ortho/*.jp2")
    (home / "photos").mkdir()
    with rasterio.open(source) as flight:
        picture, profile = flight.read(), flight.profile | {"driver": "GTiff", "tiled": False}
    for day in ("20240612", "20210612"):
        with rasterio.open(home / f"photos/{day}.tif", "w", **profile) as photo:
            photo.write(picture)
        picture[:, geometry_mask(without, picture.shape[1:], profile["transform"], invert=True)] = [[128], [138], [98]]
    shutil.rmtree(source.parent)
    tiles = 'kind = "bd-ortho"\ntiles = "inputs/bd-ortho"\nflights = "inputs/bd-ortho/flights.gpkg"'
    edit(home, tiles, 'kind = "orthophotos"\npath = "photos"')


def test_area_trees_and_their_breakdowns_agree_with_the_truth_and_add_up(home):
    vintage = produce(home, "orchards", "2024-06")
    table, orchards = vintage.table(confidential=True), layer(home, vintage, "orchards")
    main = beside_truth(home, table)
    assert main["indicator"].tolist() == ["trees", "area"]
    assert main["truth"].between(main["ci_low"], main["ci_high"]).all()
    assert rows(table, "density")["value"].item() == pytest.approx(np.divide(*main["value"]))
    for level in ("territory", "commune"):
        for whole in ("trees", "area"):
            for part in ("species", "density"):
                sums = rows(table, f"{whole}_by_{part}", level).groupby("territory")["value"].sum()
                assert sums.to_numpy() == pytest.approx(rows(table, whole, level)["value"].to_numpy())
    assert set(rows(table, "area_by_species")["category"]) == set(orchards["species"]) == {"OLI", "NOX", "undeclared"}
    assert orchards["net_area_ha"].sum() == pytest.approx(main["map_count"].iloc[1], rel=0.01)
    assert set(orchards["data"]) == {"simulated"}


def test_a_new_flight_shows_what_was_planted(home):
    territory = gpd.read_file(home / "inputs/orchard-territory.gpkg").union_all()
    orchards = gpd.read_file(home / "inputs/orchards.gpkg").clip(territory)
    young = orchards.geometry[orchards.area.idxmax()]
    fly_earlier(home, [young.buffer(2)])
    assert rows(produce(home, "orchards", "2021-07").table(confidential=True), "planted_area").empty
    vintage = produce(home, "orchards", "2024-07")
    planted, grubbed = (
        rows(vintage.table(confidential=True), f"{name}_area").iloc[0] for name in ("planted", "grubbed")
    )
    assert (planted["value"], grubbed["value"]) == pytest.approx((young.area / 1e4, 0), abs=0.06)
    assert planted["since"] == "2021-07"
    assert layer(home, vintage, "changes").intersects(young).all()
    # One orchard was planted, and the two flights' areas give planted less grubbed.
    assert (
        vintage.table()
        .query("indicator == 'planted_area' or indicator == 'grubbed_area'")
        .query("level == 'territory'")["value"]
        .isna()
        .all()
    )


def test_orchard_percent_is_imported_as_users_write_it(home):
    invoke("sample", "export", "orchards", "--out", home / "plots.csv", home=home).ok()
    plots, arguments = (
        pd.read_csv(home / "plots.csv"),
        ("sample", "import", "orchards", "--period", "2024-08", "--file"),
    )
    plots.assign(counted=5, orchard_percent=0.25).to_csv(home / "filled.csv", index=False)
    invoke(*arguments, home / "filled.csv", home=home).refused("filled.csv", "Write 40")
    plots.assign(counted=5, orchard_percent="12,5 %").to_csv(home / "filled.csv", index=False, sep=";", decimal=",")
    invoke(*arguments, home / "filled.csv", home=home).ok()
    area, ground = (
        rows(produce(home, "orchards", "2024-08").table(confidential=True)).iloc[0],
        gpd.read_file(home / "inputs/orchard-territory.gpkg"),
    )
    assert area["ci_low"] < ground.area.sum() / 8e4 < area["ci_high"]
    invoke("sample", "draw", "cadastre", home=home).refused("has no sample")


def test_a_surveys_disagreements_are_listed_by_zone_and_by_holding(home):
    def listed(text, *options):
        (home / "survey.csv").write_text(text)
        found = pd.read_csv(io.StringIO(invoke("reconcile", home / "survey.csv", *options, home=home).ok()), dtype=str)
        return dict(zip(found["code"], found["finding"], strict=True))

    first, second = rows(produce(home, "orchards", "2024-06").table(confidential=True), "trees", "commune").itertuples()
    text = (
        f"Commune;Arbres\n{first.territory};{first.value - 9:.0f}\n{first.territory};9\n{second.territory};9000\nS99;4"
    )
    assert listed(text) == {second.territory: "survey higher", "S99": "unknown code"}
    # The plots of each commune held trees.
    assert set(listed(f"code,trees\n{first.territory},0\n{second.territory},0").values()) == {"survey lower"}
    invoke("reconcile", home / "survey.csv", "--by", "holding", home=home).refused("orchards.holdings")
    farms = gpd.read_file(home / "inputs/orchards.gpkg").clip(gpd.read_file(home / "inputs/orchard-territory.gpkg"))
    farms = farms[farms.intersects(gpd.read_file(home / "inputs/declared.gpkg").union_all().buffer(-5))]
    farms = farms.loc[farms.area.nlargest(3).index].assign(holding=["a", "b", "c"])
    farms.to_file(home / "farms.gpkg")
    edit(home, "[orchards]", '[orchards]\nholdings = "farms.gpkg"')
    text = f"holding,area_ha\na,{farms.area.iloc[0] / 1e4:.2f}\nb,0.01"
    assert listed(text, "--by", "holding") == {"b": "survey lower", "c": "not in the survey"}


def test_the_cadastre_check_finds_the_unrecorded_houses_and_the_new_one_whatever_the_tiling(home):
    territory = gpd.read_file(home / "inputs/orchard-territory.gpkg").union_all()
    houses = gpd.read_file(home / "inputs/buildings.gpkg")
    unrecorded = houses[~houses["recorded"] & houses.within(territory)]
    fly_earlier(home, [unrecorded.geometry.iloc[0].buffer(3)])
    produce(home, "cadastre", "2021-07")
    vintage = produce(home, "cadastre", "2024-06")
    checks, parcels = layer(home, vintage, "checks"), layer(home, vintage, "parcels")
    assert checks["finding"].tolist() == ["built_unrecorded"] * len(unrecorded)
    assert checks.intersects(unrecorded.union_all()).all()
    assert checks["new"].tolist() == checks.intersects(unrecorded.geometry.iloc[0]).tolist()
    assert rows(vintage.table(confidential=True), "parcels")["value"].sum() == len(parcels)
    assert rows(vintage.table(confidential=True), "new_built_area")["value"].item() == pytest.approx(
        checks.area[checks["new"]].sum() / 1e4, rel=0.1
    )
    assert checks["parcel"][0] in (home / "store" / vintage.confidential_key / "report.html").read_text()
    public = [path.read_bytes() for path in (home / "store/published/cadastre").rglob("*") if path.is_file()]
    assert not [name for name in checks["parcel"] for content in public if name.encode() in content]
    # The area of one house would tell which it is.
    assert rows(vintage.table(), "new_built_area")["quality"].item() == "suppressed"
    assert rows(vintage.table(), "parcels", "commune")["value"].notna().all()
    edit(home, "[cadastre]", "[cadastre]\ntile_size = 96")
    tiled, whole = layer(home, produce(home, "cadastre", "2024-06"), "buildings"), layer(home, vintage, "buildings")
    assert len(tiled) == len(whole)
    assert tiled.area.sum() == pytest.approx(whole.area.sum(), rel=0.03)


def test_a_detector_of_another_resolution_sees_the_imagery_at_its_own(home):
    before = produce(home, "orchards", "2024-06").table(confidential=True)["map_count"][0]
    edit(home, "[orchards]", "[orchards]\nresolution = 0.3")
    assert produce(home, "orchards", "2024-07").table(confidential=True)["map_count"][0] == pytest.approx(
        before, rel=0.15
    )


def test_without_a_model_or_annotations_a_run_keeps_to_the_deepforest_that_was_first_fetched(fresh):
    train(fresh, "orchards", name="deepforest-tree", steps=1)
    text = (fresh / "eo-stats.toml").read_text()
    edit(fresh, text[text.index("[orchards.training]") : text.index("[orchards.sample]")], "")
    plan, _ = preprocess(fresh, "orchards", "2024-06")
    assert (
        ImageModel(plan.store, resolve_model(product_named("orchards"), plan)).metadata["label"] == "deepforest-tree/1"
    )
