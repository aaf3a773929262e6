import re
import time

import pytest

from eo_stats.core.outages import outages
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.tiles.probes import probe
from eo_stats.pipeline.product import set_up
from tests.earth.sources.departement import FAMILY, OUTLINE, Departement, serve_hub
from tests.earth.sources.fakes import unknown_layer
from tests.helpers import edit, invoke, write_raster
from tests.servers import Answer

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def place(server, tmp_path, monkeypatch):
    serve_hub(server, monkeypatch, tmp_path / "cache")
    for service in ("WMS", "WFS"):
        monkeypatch.setenv(f"EO_STATS_IGN__{service}_PER_SECOND", "30")
    return Departement(server, tmp_path, "26")


def only(home, product):
    """Remove the other products from the settings."""
    path = home / "eo-stats.toml"
    others = "|".join({"land_use", "orchards", "cadastre"} - {product})
    path.write_text(re.sub(rf"(?ms)^\[({others})\b.*?(?=^\[|\Z)", "", path.read_text()))


def failures(home, period="2019-06"):
    workspace = Workspace.open(home)
    findings = probe(workspace, set_up(workspace), Month.parse(period))
    assert "SECRET" not in str(findings)
    return {name: said for name, passed, said in findings if passed is False}


def test_every_kind_of_request_is_made_and_nothing_is_stored(place, server):
    said = invoke("doctor", "--period", "2019-06", home=place.home).ok()
    assert all(line.startswith("ok  ") for line in said.splitlines())
    assert "SECRET" not in said
    assert "Store: " in said
    assert "Layer orchards.parcels: RPG.2019:parcelles_graphiques; features around the territory: 2." in said
    assert "weecology/deepforest-tree can be fetched (45 MB)" in said
    assert "timm/resnet18.a1_in1k can be fetched" in said
    features = [own.query for own in server.requests if own.query.get("REQUEST") == "GetFeature"]
    assert {query["TYPENAMES"] for query in features if query["COUNT"] == "1"} == {
        "ADMINEXPRESS-COG.2019:commune",
        "ADMINEXPRESS-COG.2019:epci",
        "LANDCOVER.CLC18_FR:clc18_fr",
        "BDTOPO_V3:zone_de_vegetation",
        "BDTOPO_V3:batiment",
        "RPG.2019:parcelles_graphiques",
        "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle",
        "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment",
    }
    pictures = [own.query for own in server.requests if own.query.get("REQUEST") == "GetMap"]
    assert [(query["LAYERS"], int(query["WIDTH"]) < 300) for query in pictures] == [(f"{FAMILY}2018", True)] * 2
    assert {"/es/search", "/pc/search", "/token", "/cdn"} <= {own.path for own in server.requests}
    read = {own.path.rpartition("/")[2] for own in server.requests if own.path.startswith("/blob/")}
    assert read == {"blue.tif", "mask.tif"}
    assert [path.name for path in (place.home / "store").rglob("*") if path.is_file()] == ["eo-stats.json"]


@pytest.mark.parametrize(
    ("route", "answer", "check", "cause"),
    [
        ("/es/search", Answer(b"{}", 403), "Search of sentinel_2", "/es/search failed"),
        ("/es", Answer(b"[]"), "Search of sentinel_2", "not a STAC"),
        ("/token", Answer(b'{"token": "sig=SECRET"}'), "Token of landsat", "token_url"),
        ("/blob/", Answer(status=403), "Pixels of landsat", "403"),
        ("/cdn", Answer(status=403), "Weights for land_use", "HF_HOME"),
    ],
)
def test_a_service_that_fails_is_named_alone(place, server, route, answer, check, cause):
    only(place.home, "land_use")
    server.routes[route] = lambda _: answer
    ((name, said),) = failures(place.home).items()
    assert name.startswith(check)
    assert cause in said


def test_faults_of_layers_and_pictures_are_all_listed(place):
    types = place.ign.types
    types["RPG.2019:parcelles_graphiques"] = [({"code_cultu": "NOX"}, types["RPG.2019:parcelles_graphiques"][0][1])]
    types["CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle"] = []
    edit(place.home, 'ign = "epci"', 'ign = "epci"\ncode = "siren"')
    place.ign.faults["wms"] = [unknown_layer(200)] * 6
    place.ign.pictures[f"{FAMILY}2018"] = (OUTLINE, (1, 2, 3))
    result = invoke("doctor", "--period", "2019-06", home=place.home)
    result.refused("These checks failed")
    causes = {
        "Layer zones.epci": "siren",
        "Layer land_use.training.labels 4": "no field code_group",
        "Layer orchards.parcels": "no field code_group",
        "Pixels of bd_ortho for orchards in 2019-06": "Layer unknown",
        "Layer cadastre.parcels": "nothing around the territory",
        "Pixels of bd_ortho for cadastre in 2019-06": "is blank",
    }
    failed = dict(line[6:].split(": ", 1) for line in result.out.splitlines() if line.startswith("FAIL"))
    assert list(failed) == list(causes)
    assert all(cause in failed[name] for name, cause in causes.items())


def test_a_month_without_an_image_fails(place):
    only(place.home, "land_use")
    assert list(failures(place.home, "2019-07")) == ["Imagery of land_use in 2019-07"]


def test_a_service_that_hangs_is_waited_for_once_and_briefly(place, server, monkeypatch):
    monkeypatch.setattr("eo_stats.earth.tiles.probes.LIMIT_SECONDS", 1.5)
    monkeypatch.setattr(outages, "patient", True)
    only(place.home, "cadastre")

    def hang_after_the_territory(request):
        if "departement" not in request.query["TYPENAMES"]:
            time.sleep(4)
        return place.ign.wfs(request)

    server.routes["/wfs"] = hang_after_the_territory
    workspace = Workspace.open(place.home)
    findings = probe(workspace, set_up(workspace), Month.parse("2019-06"))
    ((name, said),) = [(name, said) for name, passed, said in findings if passed is False]
    assert (name, "no usable answer in 1.5 s" in said) == ("Layer zones.commune", True)
    assert "Layer cadastre.parcels" in [name for name, passed, _ in findings if passed is None]
    assert len([own for own in server.requests if own.path.startswith("/wfs")]) == 3


def test_a_folder_and_a_file_are_opened(place, tmp_path):
    west, _, _, north = place.placed(OUTLINE).bounds
    path = tmp_path / "photos/2019-05-01.tif"
    write_raster(path, [[[90] * 64] * 64] * 3, west, north, 5, place.crs)
    only(place.home, "orchards")
    edit(
        place.home,
        'kind = "bd-ortho"',
        f'kind = "orthophotos"\npath = "{path.parent}"\nbands = "red,green,blue"\nscale = 1',
    )
    edit(place.home, '{ ign = "rpg" }', '"../parcels.gpkg"')
    assert list(failures(place.home)) == ["Layer orchards.parcels"]
    place.write(tmp_path / "parcels.gpkg", [OUTLINE])
    path.write_bytes(path.read_bytes()[:2000])
    ((name, said),) = failures(place.home).items()
    assert (name.startswith("Pixels of"), str(path) in said) == (True, True)
