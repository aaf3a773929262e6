import json
import tracemalloc

import geopandas as gpd
import pytest
import shapely

from eo_stats.core.crosswalks import load_crosswalk
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.records import fingerprint
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT
from eo_stats.earth.orchards.delineation.declared import declared_parcels
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.layers import Layers
from tests.earth.sources.fakes import SERVED_TYPES, Geoplateforme, initialised
from tests.helpers import edit

pytestmark = pytest.mark.usefixtures("quick_retries")
DROME, MAYOTTE = shapely.box(4.85, 44, 4.86, 44.01), shapely.box(45.15, -12.8, 45.16, -12.79)
ZONES = {"communes": "commune", "epci": "epci", "departements": "departement", "regions": "region"}
TODAY = {
    "buildings": "BDTOPO_V3:batiment",
    "vegetation": "BDTOPO_V3:zone_de_vegetation",
    "parcels": "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle",
    "cadastre_buildings": "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment",
}


@pytest.fixture
def ign(server):
    """Every type has a feature in each place. A value names its type and its field."""
    service = Geoplateforme(server)
    for name, fields in SERVED_TYPES.items():
        service.types[name] = [({field: f"{name}/{field}" for field in fields}, place) for place in (DROME, MAYOTTE)]
    return service


@pytest.fixture
def workspace(tmp_path, server, ign):
    home = initialised(tmp_path, server, "26")
    edit(home, "[ign]", "[ign]\nwfs_per_second = 30")
    return Workspace.open(home)


def expected_type(layer, year, place):
    if layer in ZONES:
        return f"ADMINEXPRESS-COG.{min(max(year, 2017), 2026)}:{ZONES[layer]}"
    if layer == "rpg":
        return f"RPG.{year}:parcelles_graphiques" if year < 2025 else "LANDUSE.AGRICULTURE2025:parcelles_graphiques"
    if layer == "corine":
        edition = 12 if year < 2018 else 18
        area = "FR" if place is DROME else "DOM"
        return f"LANDCOVER.CLC{edition}_{area}:clc{edition}_{area.lower()}"
    return TODAY[layer]


@pytest.mark.parametrize(
    ("layer", "place"), [*((layer, DROME) for layer in [*ZONES, "rpg", "corine", *TODAY]), ("corine", MAYOTTE)]
)
def test_every_layer_of_every_year_has_its_codes_and_no_national_table_is_counted(workspace, server, layer, place):
    for year in range(2015, 2028):
        features = Layers(workspace, year).read(Layer(ign=layer), place)
        name = expected_type(layer, year, place)
        fields = SERVED_TYPES[name]
        assert features["code"].tolist() == ["" if layer == "cadastre_buildings" else f"{name}/{fields[0]}"]
        if layer in ZONES:
            assert features["name"].tolist() == [f"{name}/{fields[1]}"]
    assert all("BBOX" in request.query for request in server.requests if request.query["REQUEST"] == "GetFeature")


def test_the_rpg_of_2025_gives_orchards_without_id_parcel(workspace, ign):
    # Each farm numbers its own blocks and parcels from 1.
    crops = [("VRG", "20"), ("BTH", "1"), ("OLI", "23")]
    ign.types["LANDUSE.AGRICULTURE2025:parcelles_graphiques"] = [
        ({"num_ilot": 1, "num_parcel": 1, "code_cultu": crop, "code_group": group}, DROME) for crop, group in crops
    ]
    ign.most = 2
    orchards = declared_parcels(Layers(workspace, 2026).read(Layer(ign="rpg"), DROME), "rpg")
    assert orchards["species"].tolist() == ["VRG", "OLI"]
    assert orchards["parcel"].is_unique


@pytest.mark.parametrize(
    ("layer", "field"), [("corine", "code_18"), ("rpg", "code_cultu"), ("rpg", "code_group"), ("epci", "code_siren")]
)
def test_a_missing_code_field_is_an_error(workspace, ign, layer, field):
    name = expected_type(layer, 2024, DROME)
    for properties, _ in ign.types[name]:
        properties["renamed"] = properties.pop(field)
    with pytest.raises(InputError, match=f"{name} has no field {field}.*renamed"):
        Layers(workspace, 2024).read(Layer(ign=layer), DROME)


def test_a_layer_with_no_recent_edition_is_refused(workspace):
    with pytest.raises(InputError, match=r"none of the layers \[ADMINEXPRESS-COG.2029"):
        Layers(workspace, 2029).read(Layer(ign="communes"), DROME)


@pytest.mark.parametrize(("layer", "blank"), [("corine", "code"), ("regions", "name")])
def test_a_layer_that_format_1_kept_with_empty_labels_is_fetched_again(workspace, server, layer, blank):
    inputs = {"service": server.url, "type": expected_type(layer, 2019, DROME), "bounds": DROME.bounds, "for": None}
    folder = workspace.home / "store/layers" / fingerprint(inputs)
    folder.mkdir(parents=True)
    old = gpd.GeoDataFrame([{"code": "84", "name": "A name", blank: ""}], geometry=[DROME], crs=LONLAT)
    old.to_parquet(folder / "features.parquet")
    sizes = {"features.parquet": (folder / "features.parquet").stat().st_size}
    (folder / "manifest.json").write_text(json.dumps({"format": 1, "inputs": inputs, "files": sizes, "facts": {}}))
    assert Layers(workspace, 2019).read(Layer(ign=layer), DROME)[blank][0].startswith(inputs["type"])


def test_the_memory_of_a_download_does_not_grow_with_its_pages(workspace, ign):
    outline = DROME.centroid.buffer(0.001, quad_segs=40)
    ign.most = 25
    peaks = []
    # The first download loads the libraries.
    for year, count in ((2021, 1), (2022, 50), (2023, 300)):
        ign.types[TODAY["parcels"]] = [({"idu": f"{number:05d}"}, outline) for number in range(count)]
        tracemalloc.start()
        Layers(workspace, year).identity(Layer(ign="parcels"), DROME)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]
    assert Layers(workspace, 2023).read(Layer(ign="parcels"), DROME)["idu"].nunique() == 300


def test_pages_whose_fields_differ_in_type_are_joined(workspace, ign):
    heights = [None, None, 3, 4, 5.5, None]
    ign.types[TODAY["buildings"]] = [
        (
            {"cleabs": str(number), "nature": "Serre", "hauteur": height, "usage_2": "Agricole" if height else None},
            DROME,
        )
        for number, height in enumerate(heights)
    ]
    ign.most = 2
    features = Layers(workspace, 2024).read(Layer(ign="buildings"), DROME)
    assert features["hauteur"].fillna(0).tolist() == [0, 0, 3, 4, 5.5, 0]
    assert features["usage_2"].notna().tolist() == [False, False, True, True, True, False]
    assert features.crs == LONLAT


def test_a_layer_may_have_no_feature_in_the_territory(workspace):
    features = Layers(workspace, 2024).read(Layer(ign="rpg"), shapely.box(2, 48, 2.1, 48.1))
    assert features.empty
    assert {"code", "name"} <= set(features)


def test_overseas_vegetation_has_its_classes():
    teruti = load_nomenclature("teruti13")
    codes = {category.value: category.code for category in teruti.classes}
    crosswalk = load_crosswalk("bdtopo_vegetation", teruti)
    expected = {
        "Bananeraie": "22",
        "Cocoteraie": "22",
        "Houblonnière": "22",
        "Canne à sucre": "21",
        "Rizière": "21",
        "Mangrove": "31",
        "Zone arborée": "31",
        "Lande herbacée": "40",
    }
    assert {nature: codes.get(crosswalk.value(nature)) for nature in expected} == expected
