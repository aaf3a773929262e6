import pytest
import shapely

from eo_stats.core import progress
from eo_stats.earth.cadastre.matching import CONSISTENT, UNRECORDED
from tests.earth.sources.departement import FAMILY, FOREST_EDGE, ORCHARD, OUTLINE, Departement, trees
from tests.helpers import produce, rows

#: For each year: its satellite, its flight, the WMS layer of that flight, and its RPG.
EXPECTED = {
    2019: ("landsat", 2018, f"{FAMILY}2018", "RPG.2019"),
    2024: ("sentinel-2", 2023, f"{FAMILY}2023", "RPG.2024"),
    2026: ("sentinel-2", 2025, f"HR.{FAMILY}", "LANDUSE.AGRICULTURE2025"),
}


def asked(server, request, key):
    return {own.query[key] for own in server.requests if own.query.get("REQUEST") == request}


def figures(vintage, indicator):
    return rows(vintage.table(confidential=True), indicator).set_index("category")["value"]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "corine"), [("26", "CLC18_FR:clc18_fr"), ("976", "CLC18_DOM:clc18_dom")])
def test_a_new_workspace_publishes_every_product_for_three_years(server, tmp_path, monkeypatch, code, corine):
    """The settings are those of `init`, with the services' addresses changed.

    The environment shortens training: land use and the cadastre learn from their usual layers with a forest of
    five trees, and a small detector learns from the orchard in place of DeepForest's, from the model hub.
    It works at 40 cm, for speed.
    """
    place = Departement(server, tmp_path, code)
    monkeypatch.setattr("eo_stats.earth.models.segmentation.random_forest._TREES", 5)
    for name, value in {
        "LAND_USE__TRAINING__ARCHITECTURE": "random-forest",
        "CADASTRE__TRAINING__ARCHITECTURE": "random-forest",
        "ORCHARDS__TRAINING__LABELS": place.write(tmp_path / "trees.gpkg", shapely.envelope(trees(2018))),
        "ORCHARDS__TRAINING__AREA": place.write(tmp_path / "area.gpkg", [shapely.box(-155, 30, -30, 115)]),
        "ORCHARDS__RESOLUTION": "0.4",
        "ORCHARDS__TRAINING__ENCODER": "none",
        "ORCHARDS__TRAINING__STEPS": "30",
    }.items():
        monkeypatch.setenv(f"EO_STATS_{name}", value)

    said = []
    monkeypatch.setattr(progress, "listeners", [lambda _, message: said.append(message)])

    for unrecorded, (year, (sensor, flight, layer, rpg)) in enumerate(EXPECTED.items()):
        server.requests.clear()
        land, orchards, cadastre = (
            produce(place.home, name, f"{year}-06") for name in ("land_use", "orchards", "cadastre")
        )

        forest = (160 - FOREST_EDGE[year]) * 320 / 1e4
        # The edge is known to half a pixel of the scene, and then half a pixel of the map.
        pixel_column = (21 if sensor == "landsat" else 11) * 320 / 1e4
        areas = figures(land, "area")
        assert areas.sum() == pytest.approx(OUTLINE.area / 1e4, rel=0.005)
        assert (areas["31"], areas["21"]) == pytest.approx((forest, OUTLINE.area / 1e4 - forest), abs=pixel_column)
        assert [scene["sensor"] for scene in land.lineage["imagery"]["scenes"]] == [sensor]

        assert figures(orchards, "area")["total"] == pytest.approx(ORCHARD[flight].area / 1e4, rel=0.02)
        assert figures(orchards, "trees")["total"] == pytest.approx(len(trees(flight)), rel=0.1)

        parcels = figures(cadastre, "parcels")
        assert (parcels[CONSISTENT], parcels[UNRECORDED], parcels.sum()) == (16 - unrecorded, unrecorded, 16)
        if unrecorded:
            assert figures(cadastre, "new_built_area")["total"] == pytest.approx(0.0144, rel=0.1)

        for vintage in (orchards, cadastre):
            assert [scene["acquired"] for scene in vintage.lineage["imagery"]["scenes"]] == [f"{flight}-07-20"]
        for vintage in (land, orchards, cadastre):
            names = set(vintage.table()["territory_name"])
            assert names == {"home", f"North in {year}", f"South in {year}", f"Union in {year}"}
        fetched = asked(server, "GetFeature", "TYPENAMES")
        assert asked(server, "GetMap", "LAYERS") == {layer}
        assert {name for name in fetched if "parcelles_graphiques" in name} == {f"{rpg}:parcelles_graphiques"}
        # Only the first run trains.
        assert {name for name in fetched if "CLC" in name} == ({f"LANDCOVER.{corine}"} if year == 2019 else set())
    assert any("today's cadastre, not that of 2019" in message for message in said)
