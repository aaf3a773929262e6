import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from eo_stats.core.errors import CoverageError, InputError, SourceError
from eo_stats.core.records import fingerprint
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid
from eo_stats.earth.settings import IgnSettings, Layer
from eo_stats.earth.sources.ign.wms import Wms
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.territory import prepare
from tests.earth.sources.fakes import Catalogue, Geoplateforme, SignedFiles, initialised, scene, served, unknown_layer
from tests.helpers import edit, invoke, physical, preprocess, produce, rows, write_raster
from tests.servers import Answer

pytestmark = pytest.mark.usefixtures("quick_retries")
FAMILY = "ORTHOIMAGERY.ORTHOPHOTOS"
GRAPH = f"{FAMILY}.GRAPHE-MOSAIQUAGE:graphe_bdortho"
GROUND = shapely.box(850_000, 6_420_000, 850_160, 6_420_120)


def degrees(shape, crs="EPSG:2154"):
    return outline_in(shape, crs, LONLAT).simplify(1e-9)


def flight(day):
    return {"pva": int(day[:4]), "date_vol": f"{day}Z"}, degrees(GROUND.buffer(500))


def commune(year, code, name, shape):
    fields = ("code_insee", "nom_officiel") if year >= 2025 else ("insee_com", "nom")
    return dict(zip(fields, (code, name), strict=True)), shape


@pytest.fixture
def ign(server):
    service = Geoplateforme(server)
    for year in (2017, 2020, 2023, 2024, 2025):
        service.types[f"ADMINEXPRESS-COG.{year}:commune"] = [commune(year, "26001", f"As in {year}", degrees(GROUND))]
    service.types[GRAPH] = [flight("2023-06-20"), flight("2023-08-22")]
    service.pictures = {
        f"{FAMILY}2023": (GROUND.buffer(500), (0, 120, 90)),
        f"{FAMILY}.IRC.2023": (GROUND.buffer(500), (200, 1, 2)),
    }
    return service


@pytest.fixture
def home(tmp_path, server, ign):
    return initialised(tmp_path, server, "26001")


def stored(home, product, period):
    plan, key = preprocess(home, product, period)
    record = plan.store.read(key)
    pixels = [physical(plan.store.href(tile)) for tile in record["tiles"].values()]
    return plan, record, np.concatenate([tile.reshape(len(tile), -1) for tile in pixels], axis=1)


@pytest.mark.parametrize(
    ("code", "crs", "place", "utm"),
    [("26", "EPSG:2154", (4.9, 44.9), "EPSG:32631"), ("976", "EPSG:4471", (45.15, -12.8), "EPSG:32738")],
)
def test_from_init_to_stored_composites_and_orthophotos(tmp_path, server, shared, code, crs, place, utm):
    recordings = shared / "services/recorded"
    service = Geoplateforme(
        server,
        (recordings / "geoplateforme/wms-r_capabilities_2024-06_trimmed.xml").read_text(),
        (recordings / "geoplateforme/wfs_exception_unknown_type.xml").read_text(),
    )
    outline = shapely.Point(place).buffer(0.0008, cap_style="square")
    service.types["ADMINEXPRESS-COG.2025:departement"] = [
        ({"code_insee": code}, outline),
        ({"code_insee": "01"}, shapely.box(5, 46, 6, 47)),
    ]
    for year in (2017, 2020):
        service.types[f"ADMINEXPRESS-COG.{year}:commune"] = [commune(year, f"{code}01", f"As in {year}", outline)]
        service.types[f"ADMINEXPRESS-COG.{year}:epci"] = [
            ({"code_epci": "200000001", "nom_epci": "Together"}, outline.buffer(0.1))
        ]
    service.types[GRAPH] = [({"pva": 2023, "date_vol": "2023-07-01Z"}, outline.buffer(1))]
    service.types[f"{FAMILY}.GRAPHE.2016-2020:graphe_bdortho"] = [
        ({"pva": 2020, "date_vol": "2020-05-18Z"}, outline.buffer(1))
    ]
    service.pictures[f"{FAMILY}2020"] = (outline_in(outline, LONLAT, crs).buffer(100), (60, 120, 90))
    west, _, _, north = np.round(outline_in(outline, LONLAT, utm).buffer(200).bounds, -2)
    where, bands = {"crs": utm, "west": west, "north": north}, ["blue", "green", "red", "nir08", "swir16", "swir22"]
    sentinel = scene(
        tmp_path,
        "S2A",
        dict.fromkeys(bands, 2000),
        day="2020-06-10",
        properties={"s2:processing_baseline": "05.00"},
        **where,
    )
    landsat = scene(
        tmp_path, "LT05_L2SP_197029_20100610_02_T1", dict.fromkeys(bands, 10_900), day="2010-06-10", **where
    )
    Catalogue(
        server,
        [served(sentinel, server.serve_folder("/files/", tmp_path), collection="sentinel-2-c1-l2a")],
        "/es",
        (recordings / "earth-search/landing.json").read_text(),
    )
    Catalogue(server, [served(landsat, SignedFiles(server, tmp_path).url, collection="landsat-c2-l2")], "/pc")
    home = initialised(tmp_path, server, code)

    for period, sensor, edition in (("2020-06", "sentinel-2", 2020), ("2010-06", "landsat", 2017)):
        plan, record, pixels = stored(home, "land_use", period)
        assert (plan.grid.crs, record["coverage"], record["scenes"][0]["sensor"]) == (crs, 1, sensor)
        assert np.nanmedian(pixels[:6], axis=1) == pytest.approx([0.1] * 6, abs=0.007)
        assert plan.territory.zones["name"].tolist()[1:] == [f"As in {edition}", "Together (part)"]
    _, record, pixels = stored(home, "orchards", "2020-06")
    assert (record["coverage"], record["scenes"][0]["acquired"]) == (1, "2020-05-18")
    assert np.nanmedian(pixels, axis=1).tolist() == [60, 120, 90]
    assert not [path for path in (home / "store").rglob("*.json") if "SECRET" in path.read_text()]


@pytest.mark.slow
def test_a_first_run_trains_its_own_champion_from_open_layers(home, ign, server, tmp_path):
    """West of a line the simulated ground is declared wheat, and east of it forest."""
    west, _, _, north = np.round(outline_in(GROUND, "EPSG:2154", "EPSG:32631").buffer(2500).bounds, -2)
    line = GROUND.centroid.x
    sides = [degrees(shapely.box(x, 6_400_000, x + 20_000, 6_440_000)) for x in (line - 20_000, line)]
    wooded = geometry_mask(
        [outline_in(sides[1], LONLAT, "EPSG:32631")], (512, 512), Affine(10, 0, west, 0, -10, north), invert=True
    )
    bands = dict.fromkeys(["blue", "green", "red", "swir16", "swir22"], np.where(wooded, 300, 1500)) | {"nir08": 3000}
    path = scene(tmp_path, "S2A", bands, west=west, north=north, side=512)
    Catalogue(server, [served(path, server.serve_folder("/files/", tmp_path), collection="sentinel-2-l2a")], "/es")
    Catalogue(server, [], "/pc")
    ign.types |= {
        "LANDCOVER.CLC18_FR:clc18_fr": [({"code_18": "242"}, sides[0])],
        "BDTOPO_V3:zone_de_vegetation": [({"cleabs": "1", "nature": "Forêt fermée mixte"}, sides[1])],
        "RPG.2024:parcelles_graphiques": [({"id_parcel": "1", "code_cultu": "BTH", "code_group": "1"}, sides[0])],
        "BDTOPO_V3:batiment": [],
    }
    edit(
        home,
        "[land_use.training]",
        '[land_use.training]\nsteps = 20\nencoder = "none"',
        "[ign]",
        "[ign]\nwfs_per_second = 30",
    )
    vintage = produce(home, "land_use", "2024-06")
    areas = rows(vintage.table()).set_index("category")["value"]
    assert vintage.lineage["model"]["label"] == "land-cover/1"
    assert areas.dropna().to_dict() == pytest.approx({"21": 0.96, "31": 0.96, "unmapped": 0}, abs=0.15)


def test_a_campaign_counts_from_its_last_flight_and_is_fetched_once(home, server):
    with pytest.raises(CoverageError, match="No image"):
        preprocess(home, "orchards", "2023-07")
    edit(home, "[orchards]", '[orchards]\nbands = ["red", "green", "blue", "nir"]')
    _, record, pixels = stored(home, "orchards", "2023-08")
    assert record["scenes"][0]["note"] == "flown from 2023-06-20 to 2023-08-22"
    # Black is kept, as the darkest value that does not mean no data.
    assert np.unique(pixels, axis=1).T.tolist() == [[1, 120, 90, 200]]
    server.requests.clear()
    assert stored(home, "orchards", "2024-03")[1]["tiles"] == record["tiles"]
    assert not [request for request in server.requests if request.query.get("REQUEST") == "GetMap"]


def test_white_is_no_coverage_but_an_unknown_layer_is_an_error(home, ign):
    ign.pictures[f"{FAMILY}2023"] = (shapely.box(849_000, 6_419_000, 850_080, 6_421_000), (60, 120, 90))
    with pytest.raises(CoverageError, match="shows 50%"):
        preprocess(home, "orchards", "2023-09")
    del ign.pictures[f"{FAMILY}2023"]
    with pytest.raises(InputError, match=f"no layer {FAMILY}2023"):
        preprocess(home, "orchards", "2023-09")


def test_a_white_roof_is_kept_and_not_filled_from_an_older_flight(home, ign):
    # The flights of 2023 stop short of the east, so that those of 2022 are read too.
    west = shapely.box(849_000, 6_419_000, 850_100, 6_421_000)
    ign.types[GRAPH] = [({"pva": 2023, "date_vol": "2023-06-20Z"}, degrees(west)), flight("2022-06-20")]
    ign.pictures = {f"{FAMILY}2023": (west, (60, 120, 90)), f"{FAMILY}2022": (GROUND.buffer(500), (10, 20, 30))}
    ign.roofs[f"{FAMILY}2023"] = shapely.box(850_020, 6_420_020, 850_030, 6_420_030)
    _, record, pixels = stored(home, "orchards", "2023-09")
    assert (record["coverage"], len(record["scenes"])) == (1, 2)
    assert np.count_nonzero((pixels == 255).all(axis=0)) == 50 * 50


def test_infrared_that_reaches_255_is_no_hole(home, ign):
    edit(home, "[orchards]", '[orchards]\nbands = ["red", "green", "blue", "nir"]')
    ign.pictures[f"{FAMILY}.IRC.2023"] = (GROUND.buffer(500), (255, 90, 80))
    assert np.unique(stored(home, "orchards", "2023-09")[2], axis=1).T.tolist() == [[1, 120, 90, 255]]


def test_pictures_are_fetched_compressed(home, ign, server):
    preprocess(home, "orchards", "2023-09")
    request = next(request for request in server.requests if request.query.get("REQUEST") == "GetMap")
    assert len(ign.wms(request).body) < int(request.query["WIDTH"]) * int(request.query["HEIGHT"])


def test_the_latest_picture_serves_only_the_latest_campaign(home, ign):
    ign.pictures = {f"HR.{FAMILY}": (GROUND.buffer(500), (60, 120, 90))}
    assert stored(home, "orchards", "2023-09")[1]["coverage"] == 1
    ign.types[GRAPH].append(flight("2026-06-01"))
    with pytest.raises(InputError, match="no layer"):
        preprocess(home, "orchards", "2023-09")


def test_the_wms_passing_faults_are_retried_and_retry_after_is_honoured(home, ign, server):
    ign.faults["wms"] = [
        Answer(status=429, headers={"Retry-After": 1}),
        unknown_layer(400),
        unknown_layer(200),
        Answer(b"II*\0" * 99, cut=True),
    ]
    assert stored(home, "orchards", "2023-09")[1]["coverage"] == 1
    maps = [request for request in server.requests if request.query.get("REQUEST") == "GetMap"]
    again = next(request for request in maps[1:] if request.query == maps[0].query)
    assert again.time - maps[0].time >= 1


def test_a_lasting_wms_fault_is_not_read_as_missing_imagery(home, ign):
    ign.faults["wms"] = [unknown_layer(400)] * 100
    with pytest.raises(SourceError, match="Layer unknown"):
        preprocess(home, "orchards", "2023-09")


def parcels(count):
    return [
        ({"id_parcel": f"{number:05d}", "code_cultu": "VRG", "code_group": "20"}, shapely.box(4.85, 44, 4.851, 44.001))
        for number in range(count)
    ]


def read(home, name, year=2023, **settings):
    return Layers(Workspace.open(home), year).read(Layer(ign=name, **settings), shapely.box(4.8, 43.9, 4.9, 44.1))


def test_every_feature_arrives_though_the_server_cuts_pages_and_reads_latitude_first(home, ign):
    ign.types["RPG.2023:parcelles_graphiques"] = parcels(5001)
    features = read(home, "rpg")
    assert features["id_parcel"].nunique() == 5001
    assert features.total_bounds.tolist() == [4.85, 44, 4.851, 44.001]
    assert len(read(home, "rpg", where="id_parcel < '00010'")) == 10


def test_a_download_resumes_after_a_failure_and_stays_within_the_rate(home, ign, server):
    ign.types["RPG.2023:parcelles_graphiques"], ign.most = parcels(50), 10
    ign.faults["wfs"] = [None] * 4 + [Answer(status=404)]
    with pytest.raises(SourceError):
        read(home, "rpg")
    times = [request.time for request in server.requests]
    assert times[-1] - times[0] >= (len(times) - 2) / 15
    server.requests.clear()
    assert len(read(home, "rpg")) == 50
    assert [request.query["STARTINDEX"] for request in server.requests[1:]] == ["0", "30", "40"]


def test_repeated_features_are_not_taken_for_the_whole(home, ign, server):
    ign.types["RPG.2023:parcelles_graphiques"], ign.most = parcels(20), 10
    server.routes["/wfs"] = lambda request: (request.query.pop("STARTINDEX", None) and None) or ign.wfs(request)
    with pytest.raises(SourceError, match=r"announced 20 .* 10 distinct"):
        read(home, "rpg")


@pytest.mark.parametrize(
    ("layer", "year", "kind", "fields"),
    [
        ("rpg", 2026, "RPG.2024:parcelles_graphiques", {"id_parcel": "1", "code_cultu": "X", "code_group": "1"}),
        ("corine", 2017, "LANDCOVER.CLC12_FR:clc12_fr", {"code_12": "X"}),
        ("buildings", 2024, "BDTOPO_V3:batiment", {"cleabs": "1", "nature": "X"}),
        ("parcels", 2024, "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle", {"idu": "X"}),
        ("departements", 2021, "ADMINEXPRESS-COG.2021:departement", {"insee_dep": "X"}),
    ],
)
def test_each_layer_comes_from_the_latest_edition_up_to_its_year(home, ign, layer, year, kind, fields):
    ign.types[kind] = [(fields, shapely.box(4.85, 44, 4.851, 44.001))]
    ign.types["LANDCOVER.CLC18_FR:clc18_fr"] = ign.types["ADMINEXPRESS-COG.2022:departement"] = []
    assert read(home, layer, year)["code"].tolist() == ["X"]


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("in_bucket", [False, True])
def test_delivered_tiles_without_nodata_join_without_a_hole(home, tmp_path, in_bucket, request):
    for west, shade in ((850_000, 80), (850_080, 160)):
        picture = np.full((3, 600, 400), shade, np.uint8)
        picture[:, 100:140, 100:140] = 255  # a white roof
        name = f"26-2023-{west % 10_000:04d}-6421-LA93-0M20-E080.jp2"
        write_raster(
            tmp_path / "delivery" / name, picture, west, 6_420_120, 0.2, "EPSG:2154", quality=100, reversible=True
        )
    tiles = tmp_path / "delivery"
    if in_bucket:
        edit(home, "[ign]", f'[store]\nendpoint = "{request.getfixturevalue("s3_endpoint")}"\n[ign]')
        tiles = request.getfixturevalue("bucket") + "/ortho"
        Workspace.open(home).store.access.bucket.filesystem().put(str(tmp_path / "delivery"), tiles, recursive=True)
    gpd.GeoDataFrame({"DATE_VOL": ["22/08/2023"]}, geometry=[GROUND], crs=2154).to_file(tmp_path / "graph.shp")
    edit(home, 'kind = "bd-ortho"', f'kind = "bd-ortho"\ntiles = "{tiles}"\nflights = "{tmp_path}/graph.shp"')
    _, record, pixels = stored(home, "orchards", "2023-08")
    assert (record["coverage"], record["scenes"][0]["acquired"]) == (1, "2023-08-22")
    assert [np.count_nonzero(pixels[0] == shade) for shade in (80, 160, 255)] == [238_400, 238_400, 3200]


@pytest.mark.parametrize("text", ["Drôme", "20", "99", "missing.shp"])
def test_init_refuses_what_is_neither_a_code_nor_a_file(tmp_path, text):
    invoke("init", tmp_path / "home", "--territory", text).refused(text)
    assert not (tmp_path / "home").exists()


def test_init_takes_a_shapefile_without_its_prj_once_the_crs_is_given(tmp_path):
    gpd.GeoDataFrame(geometry=[GROUND], crs=2154).to_file(tmp_path / "limite é.shp")
    (tmp_path / "limite é.prj").unlink()
    arguments = ("init", tmp_path / 'my "zone"', "--territory", tmp_path / "limite é.shp")
    invoke(*arguments).refused("limite é.shp", "no coordinate system")
    invoke(*arguments, "--crs", "EPSG:2154").ok()
    assert Workspace.open(arguments[1]).settings.name == 'my "zone"'
    invoke(*arguments, "--crs", "EPSG:2154").refused("already exists")


@pytest.mark.parametrize("crs", ["EPSG:2154", "EPSG:3035"])
def test_a_picture_shows_the_right_ground_whatever_the_order_of_the_axes(server, ign, crs):
    grid = Grid(crs, 10, 1)
    ign.pictures["square"] = (GROUND, (60, 120, 90))
    with Wms(IgnSettings(url=server.url)) as wms:
        box = grid.box(grid.cover(GROUND.bounds))
        values = wms.read(wms.href("square"), box, lambda dataset, window: dataset.read(window=window))
    assert (values[1] == 120).all()


def test_imagery_that_is_deleted_and_comes_back_different_changes_the_keys_below_it(home, ign):
    before = preprocess(home, "orchards", "2024-06")[1]
    shutil.rmtree(home / "store/imagery/flights")
    assert preprocess(home, "orchards", "2024-06")[1] == before
    shutil.rmtree(home / "store/imagery/flights")
    ign.pictures[f"{FAMILY}2023"] = (GROUND.buffer(500), (10, 120, 90))
    assert preprocess(home, "orchards", "2024-06")[1] != before


def test_a_layer_that_is_downloaded_again_and_differs_reaches_the_zones(home, ign):
    def names():
        return prepare(Workspace.open(home), "land_use", 2024).zones["name"].tolist()

    assert "As in 2024" in names()
    ign.types["ADMINEXPRESS-COG.2024:commune"] = [commune(2024, "26001", "Corrected", degrees(GROUND))]
    assert "As in 2024" in names()
    shutil.rmtree(home / "store/layers")
    assert "Corrected" in names()


def test_a_layer_that_format_1_kept_is_not_replaced_by_todays(home, server):
    kind, near = "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle", degrees(GROUND)
    Geoplateforme(server).types[kind] = [({"idu": "today's"}, near)]
    inputs = {"service": server.url, "type": kind, "bounds": near.bounds, "for": 2023}
    folder = home / "store/layers" / fingerprint(inputs)
    folder.mkdir(parents=True)
    gpd.GeoDataFrame({"code": ["2023's"]}, geometry=[near], crs=LONLAT).to_parquet(folder / "features.parquet")
    sizes = {"features.parquet": (folder / "features.parquet").stat().st_size}
    (folder / "manifest.json").write_text(json.dumps({"format": 1, "inputs": inputs, "files": sizes, "facts": {}}))
    read = [Layers(Workspace.open(home), year).read(Layer(ign="parcels"), near)["code"][0] for year in (2023, 2024)]
    assert read == ["2023's", "today's"]
