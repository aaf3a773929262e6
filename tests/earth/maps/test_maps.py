import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pystac
import pytest
import rasterio
from rasterio.enums import ColorInterp
from rasterio.features import geometry_mask

from eo_stats.api import Project
from eo_stats.core.errors import InputError
from eo_stats.core.store import Store
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.maps import layers
from eo_stats.earth.maps.arrays import masked_array
from eo_stats.earth.maps.extracts import MapRequest, extract
from eo_stats.pipeline.product import product_named
from eo_stats.publication.vintages import Vintage, Vintages
from tests.helpers import edit, invoke, physical, produce, rows
from tests.test_manual import ROOT, commands

ADDRESS = "maps/land_use/2024-06/v1/classes.tif"


def export(home, *options, product="land-use", out="out.tif"):
    return invoke("export", "map", product, "--out", out, *options, home=home)


def pixels(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1, masked=True)


def legend(path):
    """Return each value's name and code, from the attribute table that is in the GeoTIFF itself."""
    content = Path(path).read_bytes()
    table = content[content.index(b"<GDALRasterAttributeTable") : content.index(b"</GDALRasterAttributeTable>")]
    lines = ElementTree.fromstring(table + b"</GDALRasterAttributeTable>").iter("Row")
    return {int(line[0].text): (line[1].text, line[2].text) for line in lines}


def test_the_recipes_of_the_manual_write_their_files(home):
    recipes = commands(ROOT / "docs/maps-and-charts.md")
    assert len(recipes) >= 8
    for _, *words in recipes:
        said = invoke(*words, home=home).ok()
        written = [words[place + 1] for place, word in enumerate(words) if word == "--out"] or [said.strip()]
        assert all(Path(path).stat().st_size > 1000 for path in written)
    assert "Forêts" in Path("flux.svg").read_text()


def test_the_map_has_the_published_counts_within_the_territory_and_its_legend(home, monkeypatch):
    monkeypatch.setattr(layers, "_BLOCK", 50)
    export(home, "--language", "fr").ok()
    project = Project(home)
    with rasterio.open("out.tif") as dataset:
        classes = dataset.read(1, masked=True)
        outside = geometry_mask(project.zones("land-use").geometry[:1], dataset.shape, dataset.transform)
        tags = dataset.tags()
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.crs, dataset.colormap(1)[31]) == ("EPSG:2154", (0x1E, 0x6B, 0x3A, 255))
    assert classes.mask[outside].all()
    seen = rows(project.indicators("land-use"))["coverage"].iloc[0]
    assert classes.count() / (~outside).sum() == pytest.approx(seen, abs=0.002)
    for area in rows(project.indicators("land-use")).dropna(subset="map_count").itertuples():
        assert (classes == int(area.category)).sum() / 100 == pytest.approx(area.map_count, rel=0.02, abs=0.05)
    assert (tags["period"], tags["simulated"], tags["class_31"]) == ("2024-06", "true", "Forêts")
    assert "juin 2024" in tags["title"]
    assert "simulées" in tags["title"]
    assert legend("out.tif")[31] == ("Forêts", "31")
    assert ElementTree.parse("out.tif.aux.xml").findall(".//Category")[31].text == "Forêts"


def test_change_is_the_difference_of_two_maps_and_says_that_it_is_no_estimate(home):
    assert "not an estimate" in export(home, "--layer", "change").ok()
    before, after = (Project(home).map(month).values for month in ("2023-06", "2024-06"))
    change = pixels("out.tif")
    assert np.array_equal(change.mask, before.mask | after.mask)
    assert np.array_equal(change.compressed(), np.ma.where(before == after, 0, 100 * before + after).compressed())
    named = legend("out.tif")
    assert set(named) == set(change.compressed())
    assert named[max(named)][1] == "{}>{}".format(*divmod(max(named), 100))
    with rasterio.open("out.tif") as dataset:
        assert dataset.tags()["since"] == "2023-06"
        assert "not an estimate" in dataset.tags()["TIFFTAG_IMAGEDESCRIPTION"]


def test_change_pairs_classes_by_code_and_refuses_other_classes(home):
    workspace = Project(home).workspace
    vintage = Vintages(workspace.store, "land_use").get()

    def change(classes):
        altered = Vintage(vintage.store, vintage.record | {"lineage": vintage.lineage | {"classes": classes}})
        return masked_array(extract(workspace, product_named("land_use"), altered, MapRequest("change")))

    classes = vintage.lineage["classes"]
    swapped = [own | {"code": {"31": "21", "21": "31"}.get(own["code"], own["code"])} for own in classes]
    forest = (Project(home).map("2023-06").values == 31) & (Project(home).map().values == 31)
    assert set(change(swapped)[0][forest.filled(False)]) == {2131}
    with pytest.raises(InputError, match="do not share the classes 11"):
        change(classes[1:])


def test_the_composite_is_in_true_colours_and_drops_the_legend_of_the_file_that_it_replaces(home):
    export(home, "--layer", "confidence").ok()
    assert 0 < pixels("out.tif").min() < pixels("out.tif").max() <= 100
    export(home, "--layer", "composite").ok()
    assert not Path("out.tif.aux.xml").exists()
    with rasterio.open("out.tif") as dataset:
        assert dataset.descriptions[:4] == ("red", "green", "blue", "nir")
        assert dataset.colorinterp[:4] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.undefined)
    red, _, _, nir, *_ = physical("out.tif")
    forest = (Project(home).map().values == 31).filled(False)
    assert 0 < np.median(red[forest]) < 0.1 < np.median(nir[forest]) < 0.6
    np.testing.assert_allclose(Project(home).raster("land-use", "composite").red, red, atol=1e-6)


def test_a_map_of_orchards_is_given_only_as_confidential_and_never_published(home):
    export(home, product="orchards").refused("--confidential")
    invoke("export", "map", "orchards", home=home).refused("--confidential")
    export(home, "--confidential", product="orchards", out=home / "store/published/a.tif").refused("confidential map")
    assert not list(home.glob("store/published/**/*.tif"))
    assert "Confidential" in export(home, "--confidential", product="orchards").ok()
    with rasterio.open("out.tif") as dataset:
        square_metres = (dataset.read(1) > 1).sum() * dataset.res[0] ** 2
    assert square_metres == pytest.approx(Project(home).features("orchards", "orchards").union_all().area, rel=0.02)


def test_each_vintage_has_an_address_in_the_catalogue_that_outlives_cleaning_moving_and_damage(home):
    invoke("clean", "--older-than", 0, home=home).ok()
    moved = home.rename(home.with_name("moved"))
    catalogue = pystac.Catalog.from_file(moved / "store/stac/catalog.json").get_child("maps")
    found = {item.id: Path(item.assets["map"].get_absolute_href()) for item in catalogue.get_items()}
    assert list(found) == ["land_use-2023-06-v1", "land_use-2024-06-v1", "orchards-2024-06-v1"]
    assert all(path.exists() for path in found.values())
    assert found["orchards-2024-06-v1"].is_relative_to(moved / "store/confidential")
    path = moved / "store" / ADDRESS
    assert found["land_use-2024-06-v1"] == path
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert produce(moved, "land_use", "2024-06").number == 1
    assert path.read_bytes() == whole


def test_the_address_is_written_and_read_on_s3(home, bucket, s3_endpoint):
    shutil.rmtree(home / "store/maps/land_use")
    local, remote = Project(home).workspace.store, Store(bucket, s3_endpoint)
    vintage = Vintages(local, "land_use").get()
    tiles = local.output(vintage.lineage["map"], dict).metadata["tiles"].values()
    for folder in ("published/land_use/2024-06", "runs/land_use/2024-06", "territories", *tiles):
        for key in local.files(folder):
            remote.write_bytes(key, Path(local.href(key)).read_bytes())
    expected = Project(home).map().values.filled(0)
    edit(home, "[territory]", f'[store]\nurl = "{bucket}"\nendpoint = "{s3_endpoint}"\n\n[territory]')
    address = invoke("export", "map", "land-use", home=home).ok().strip()
    assert address == f"{bucket}/{ADDRESS}"
    with Reader(remote.access) as reader:
        assert np.array_equal(reader.use(address, lambda dataset: dataset.read(1)), expected)
    assert remote.has("stac/maps/land_use-2024-06-v1.json")


def test_a_refused_or_interrupted_export_leaves_the_earlier_file(home, monkeypatch):
    export(home).ok()
    before = {path: path.read_bytes() for path in Path().glob("out.*")}
    for options, words in (
        (("--layer", "clases"), "Did you mean 'classes'"),
        (("--language", "de"), "'de'"),
        (("--period", "2020-01"), "2023-06, 2024-06"),
        (("--vintage", 3), "no vintage 3"),
        (("--zone", "Atlantis"), "no zone 'Atlantis'"),
        (("--level", "commune"), "--zone"),
        (("--since", "2023-06"), "choose change"),
        (("--layer", "change", "--since", "2024-06"), "Choose among: 2023-06"),
        (("--layer", "change", "--period", "2023-06"), "No month before"),
    ):
        export(home, *options).refused(words)
    export(home, out="out.png").refused("out.png", ".tif")
    export(home, "--layer", "change", product="orchards").refused("no change layer")
    invoke("export", "map", "land-use", "--layer", "change", home=home).refused("--out")
    with monkeypatch.context() as patch:
        patch.setattr(rasterio.shutil, "copy", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        assert export(home, "--language", "fr").status
    tile = next(home.glob("store/maps/E*/*/confidence.tif")).parents[1]
    for path in tile.glob("*/confidence.tif"):
        path.unlink()
    export(home, "--layer", "confidence").refused("confidence.tif", "again")
    assert {path: path.read_bytes() for path in Path().iterdir() if path.name != home.name} == before


def test_a_scattered_territory_is_published_without_its_map(home, monkeypatch):
    shutil.rmtree(home / "store/maps/land_use")
    real = extract
    far = lambda *given: replace(real(*given), bounds=(0, 6e6, 1e6, 7e6))  # noqa: E731
    monkeypatch.setattr("eo_stats.earth.maps.addresses.extract", far)
    workspace = Project(home).workspace
    product_named("land_use").catalogue(workspace, Vintages(workspace.store, "land_use").get())
    invoke("export", "map", "land-use", home=home).refused("too far apart", "--zone")
    assert not (home / "store/maps/land_use").exists()


@pytest.mark.xdist_group("released")
def test_the_vintages_of_a_release_export_but_not_its_unchecked_figures(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = shutil.copytree(released / "relabelled", tmp_path / "old")
    export(old, "--layer", "composite").ok()
    export(old, "--confidential", product="orchards").ok()
    assert (pixels("out.tif") > 1).any()
    address = invoke("export", "map", "land-use", "--vintage", 1, home=old).ok().strip()
    assert pixels(address).count() / 100 == pytest.approx(Project(old).zones("land-use")["area_ha"][0], rel=0.01)
    invoke("export", "chart", "land-use", "--kind", "map", "--category", 31, "--out", "a.svg", home=old).ok()
    for kind in ("series", "map"):
        invoke("export", "chart", "orchards", "--kind", kind, "--out", "b.svg", home=old).refused("eo-stats withdraw")
