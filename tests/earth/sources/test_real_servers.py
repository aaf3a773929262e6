"""The clients against MapServer and rustac, serving real data. Our own stand-ins share our misreadings."""

import json
from datetime import date

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError, SourceError
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.settings import IgnSettings, Layer, StacSource, TerritorySettings
from eo_stats.earth.sources.ign.wms import Wms
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.stac import Stac
from tests.earth.sources.programs import MapServer, rustac
from tests.helpers import physical, preprocess

pytestmark = pytest.mark.usefixtures("quick_retries")
FAMILY = "ORTHOIMAGERY.ORTHOPHOTOS"


@pytest.fixture
def mapserver(server, tmp_path):
    return MapServer(server, tmp_path)


def workspace(folder, server, text='[territory]\ncode = "46"'):
    (folder / "eo-stats.toml").write_text(f'name = "Test"\n[ign]\nurl = "{server.url}"\n{text}')
    return Workspace.open(folder)


@pytest.fixture
def communes(mapserver, shared, tmp_path):
    """The Lot's and Mayotte's, as the edition of 2025, which the server keeps in Web Mercator."""
    folder = shared / "data/land-cover/france-admin"
    parts = [gpd.read_file(folder / f"communes-{name}.geojson") for name in ("46-lot", "976-mayotte")]
    features = gpd.pd.concat(parts, ignore_index=True).rename(columns={"code": "code_insee", "nom": "nom_officiel"})
    features.to_crs(3857).to_file(tmp_path / "admin.gpkg", layer="commune")
    mapserver.add_vector("ADMINEXPRESS-COG.2025:commune", tmp_path / "admin.gpkg", "commune", "EPSG:3857")
    return features.set_index("code_insee")


@pytest.mark.parametrize("prefix", ["46", "976"])
def test_every_commune_comes_once_and_in_place_from_the_last_edition(communes, server, tmp_path, prefix):
    true = communes[communes.index.str.startswith(prefix)]
    read = Layers(workspace(tmp_path, server), 2026).read(Layer(ign="communes"), true.union_all()).set_index("code")
    assert read["name"].to_dict() == true["nom_officiel"].to_dict()
    assert len(read) == len(true)
    assert shapely.hausdorff_distance(read.geometry[true.index].to_numpy(), true.geometry.to_numpy()).max() < 1e-6


def test_a_server_that_cuts_its_answer_without_a_count_is_refused(mapserver, communes, server, tmp_path):
    mapserver.counts = False
    with pytest.raises(SourceError, match="did not say how many"):
        Layers(workspace(tmp_path, server), 2025).read(Layer(ign="communes"), shapely.box(*communes.total_bounds))


def test_a_territory_is_its_own_commune_although_the_server_ignores_cql(communes, server, tmp_path):
    layers = Layers(workspace(tmp_path, server), 2025)
    assert layers.territory(TerritorySettings(code="46042"))["name"].tolist() == ["Cahors"]
    with pytest.raises(InputError, match="no code '46999'"):
        layers.territory(TerritorySettings(code="46999"))


@pytest.mark.usefixtures("communes")
def test_an_empty_box_is_empty_and_a_missing_layer_is_named(server, tmp_path):
    layers = Layers(workspace(tmp_path, server), 2025)
    sea = shapely.box(-6, 45, -5, 46)
    assert layers.read(Layer(ign="communes"), sea).empty
    with pytest.raises(InputError, match="none of the layers"):
        layers.read(Layer(ign="epci"), sea)


def test_the_rpg_is_read_in_its_official_schema(mapserver, shared, server, tmp_path):
    path = shared / "data/land-cover/rpg/rpg.gpkg"
    true = gpd.read_file(path, layer="rpgExtract").sort_values("ID_PARCEL")
    true.to_file(tmp_path / "rpg.gpkg", layer="rpg")
    mapserver.add_vector("RPG.2023:parcelles_graphiques", tmp_path / "rpg.gpkg", "rpg", "EPSG:2154")
    mapserver.most = 4
    near = true.to_crs(LONLAT).union_all()
    read = Layers(workspace(tmp_path, server), 2024).read(Layer(ign="rpg"), near, "EPSG:2154")
    assert read["code"].tolist() == true["CODE_CULTU"].tolist()
    assert read.area.tolist() == pytest.approx(true.area.tolist(), rel=1e-4)


@pytest.fixture
def photo(mapserver, shared):
    path = shared / "data/trees/ign-ortho-20cm/test_data_rgb.tif"
    mapserver.add_raster(f"{FAMILY}2021", path, "EPSG:2154")
    with rasterio.open(path) as dataset:
        return GeoBox(dataset.shape, dataset.transform, "EPSG:2154"), dataset.read(), path


def whole(dataset, window):
    return dataset.read(window=window)


def test_an_orthophoto_is_stored_pixel_for_pixel(mapserver, photo, server, tmp_path):
    """It is dated by a mosaic graph, and fetched in nine parts."""
    box, pixels, _ = photo
    ground = shapely.box(*box.boundingbox)
    gpd.GeoDataFrame(geometry=[ground.buffer(-12.8)], crs="EPSG:2154").to_file(tmp_path / "territory.gpkg")
    graph = gpd.GeoDataFrame(
        {"pva": [2021], "date_vol": [date(2021, 6, 20)], "dep": ["34"]}, geometry=[ground], crs="EPSG:2154"
    )
    graph.to_file(tmp_path / "graph.gpkg", layer="graph")
    mapserver.add_vector(f"{FAMILY}.GRAPHE-MOSAIQUAGE:graphe_bdortho", tmp_path / "graph.gpkg", "graph", "EPSG:2154")
    settings = '[territory]\nfile = "territory.gpkg"\n[sources.ign]\nkind = "bd-ortho"\n[orchards]\nsources = ["ign"]'
    plan, key = preprocess(workspace(tmp_path, server, settings).home, "orchards", "2022-01")
    record = plan.store.read(key)
    assert [scene["acquired"] for scene in record["scenes"]] == ["2021-06-20"]
    (tile,) = record["tiles"].values()
    np.testing.assert_array_equal(physical(plan.store.href(tile)), pixels.clip(1))


@pytest.mark.usefixtures("mapserver")
def test_a_crs_with_the_northing_first_shows_the_same_ground(photo, server):
    box, _, path = photo
    grid = Grid("EPSG:3035", 0.2, 64)
    target = grid.box(
        grid.cover(outline_in(shapely.box(*box.boundingbox), "EPSG:2154", grid.crs).centroid.buffer(9).bounds)
    )
    wms = Wms(IgnSettings(url=server.url))
    with Reader() as reader:
        true = reader.read(str(path), target, whole, source=box)
    assert np.corrcoef(wms.read(wms.href(f"{FAMILY}2021"), target, whole).ravel(), true.ravel())[0, 1] > 0.98
    with pytest.raises(SourceError, match="Invalid layer"):
        wms.read(wms.href(f"{FAMILY}1999"), target, whole)


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/land-cover/s2-l2a-scl-2023"


def items_of(folder, files):
    """Return the recorded items, with the files that are at hand under an address."""
    items = []
    for path in sorted(folder.glob("*/*.json")):
        item = json.loads(path.read_text())
        names = {key: asset["href"].rpartition("/")[2] for key, asset in item["assets"].items()}
        item["assets"] = {
            key: item["assets"][key] | {"href": f"{files}{path.parent.name}/{name}"}
            for key, name in names.items()
            if (path.parent / name).is_file()
        }
        items.append(item | {"links": []})
    return items


def test_a_stac_api_gives_the_scenes_and_the_composite_of_the_same_files(folder, server, tmp_path, monkeypatch):
    monkeypatch.setattr("eo_stats.earth.sources.stac.PAGE_SIZE", 2)
    items = items_of(folder, server.serve_folder("/files/", folder))
    ground = shapely.box(585_000, 5_105_000, 597_000, 5_117_000)
    gpd.GeoDataFrame(geometry=[ground], crs="EPSG:32633").to_file(tmp_path / "territory.gpkg")

    def composite(url):
        text = f'[territory]\nfile = "territory.gpkg"\n[sources.s2]\nkind = "stac"\nurl = "{url}"\n'
        text += '[land_use]\nsources = ["s2"]\nbands = "red,nir"\nresolution = 120\ndates_per_month = 31'
        plan, key = preprocess(workspace(tmp_path, server, text).home, "land_use", "2023-08")
        record = plan.store.read(key)
        pixels = [physical(plan.store.href(tile)).reshape(3, -1) for tile in record["tiles"].values()]
        return record["scenes"], np.concatenate(pixels, axis=1)

    with rustac(items, tmp_path) as url:
        scenes, pixels = composite(url)
        world = shapely.box(0, 40, 20, 50)

        def found(start, end, collection="sentinel-2-l2a"):
            source = Stac("s2", StacSource(kind="stac", url=url, collections=[collection]))
            return sorted(scene.id for scene in source.search(world, date(2023, 8, start), date(2023, 8, end), ["red"]))

        assert found(1, 31) == sorted(item["id"] for item in items)
        assert found(15, 18) == ["S2A_33TWM_20230815_0_L2A", "S2A_33TWM_20230818_0_L2A"]
        assert found(21, 31) == []
        with pytest.raises(InputError, match="no collection 'sentinel-2-l2'"):
            found(1, 31, "sentinel-2-l2")

    local_scenes, local_pixels = composite(folder)
    assert len(scenes) >= 4
    assert all(scene["href"].startswith(server.url) for scene in scenes)
    assert [scene["id"] for scene in scenes] == [scene["id"] for scene in local_scenes]
    np.testing.assert_array_equal(pixels, local_pixels)
    # Taking the stated offset off a second time would make the red negative.
    assert 0.015 < np.nanmedian(pixels[0]) < 0.08
