"""Simulated detections against simulated and real cadastres."""

import gzip
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from eo_stats.core.errors import InputError
from eo_stats.core.workspace import Workspace
from eo_stats.earth.cadastre.matching import DetectedBuildings, Rules, check_cadastre
from eo_stats.earth.geo.parcel_ids import identifiers
from eo_stats.earth.settings import Layer
from eo_stats.earth.sources.layers import Layers

CRS = "EPSG:2154"
X, Y = np.mgrid[0:300:30, 0:120:30].reshape(2, -1)
PARCELS = gpd.GeoDataFrame({"parcel": np.arange(40).astype(str)}, geometry=shapely.box(X, Y, X + 30, Y + 30), crs=CRS)
HOUSES = shapely.box(X + 8 + X % 7, Y + 8, X + 18 + X % 7, Y + 16)
GROUND = shapely.box(-100, -100, 500, 500)


def survey(shapes, east=0, north=0, seen=GROUND):
    moved = gpd.GeoSeries(shapes, crs=CRS).translate(east, north)
    return DetectedBuildings(gpd.GeoDataFrame(geometry=moved).assign(confidence=0.9), seen, moved.to_numpy())


@given(st.floats(-4.5, 4.5), st.floats(-4.5, 4.5))
@settings(max_examples=12)
def test_each_status_is_found_despite_a_shift(east, north):
    wing, beyond = shapely.box(18, 8, 26, 16), shapely.box(340, 0, 355, 10)
    shown = [HOUSES[0].union(wing), *HOUSES[1:3], *HOUSES[4:], beyond]
    found = check_cadastre(survey(shown, east, north), PARCELS, np.delete(HOUSES, 2), Rules())
    status = found.parcels.set_index("parcel")["status"]
    assert status[status != "consistent"].to_dict() == {
        "0": "built_unrecorded",
        "2": "built_unrecorded",
        "3": "recorded_not_seen",
    }
    assert found.checks["finding"].tolist() == ["outside_parcels", *["built_unrecorded"] * 2, "recorded_not_seen"]
    assert found.checks["area_m2"].tolist() == pytest.approx([150, 80, 64, 80], abs=7)
    assert found.parcels["rank"].dropna().tolist() == [1, 2, 3]
    assert found.parcels.set_index("parcel")["built_m2"]["7"] == pytest.approx(80)


def test_ground_without_imagery_is_not_called_empty():
    seen = shapely.box(-100, -100, 150, 500)
    found = check_cadastre(survey(HOUSES[X < 150], seen=seen), PARCELS, HOUSES, Rules())
    assert found.checks.empty
    assert found.parcels["status"].value_counts().to_dict() == {"consistent": 20, "no_imagery": 20}
    assert found.parcels["built_m2"].isna().sum() == 20


def test_a_new_building_ranks_first_unless_the_flight_before_missed_its_ground():
    before = survey(np.delete(HOUSES, [5, 39]), 2, -3, shapely.box(-100, -100, 200, 500))
    found = check_cadastre(survey(HOUSES), PARCELS, np.delete(HOUSES, [1, 5, 39]), Rules(), before)
    assert found.checks.set_index("parcel")["new"].astype(str).fillna("<NA>").to_dict() == {
        "5": "True",
        "1": "False",
        "39": "<NA>",
    }
    assert found.checks["parcel"][0] == "5"
    assert found.new["area_m2"].tolist() == pytest.approx([80])


def test_no_detection_at_all_flags_every_recorded_building():
    assert set(check_cadastre(survey([]), PARCELS, HOUSES, Rules()).parcels["status"]) == {"recorded_not_seen"}


@pytest.mark.parametrize(
    ("name", "parcels", "buildings", "commune"),
    [("edigeo-380910000C01", 339, 118, "091"), ("edigeo-740240000A01.tar.bz2", 404, 81, "024")],
)
def test_edigeo_sheets_are_read_unpacked_or_not(shared, simulated, name, parcels, buildings, commune):
    layers, layer = Layers(Workspace.open(simulated), 2024), Layer(file=str(shared / "data/land-cover/cadastre" / name))
    listed, recorded = (layers.cadastre(layer, kind, None, CRS) for kind in ("PARCELLE", "BATIMENT"))
    assert (len(listed), len(recorded)) == (parcels, buildings)
    assert identifiers(listed, "").str.startswith(commune).all()
    listed = listed.assign(parcel=identifiers(listed, ""))[["parcel", "geometry"]]
    shown = survey(recorded.geometry.to_numpy(), 2, 1, listed.union_all().envelope.buffer(50))
    assert set(check_cadastre(shown, listed, recorded.geometry.to_numpy(), Rules()).parcels["status"]) == {"consistent"}


def test_etalabs_geojson_is_read_gzipped_as_it_is_published(shared, simulated, tmp_path):
    source, layers = (
        shared / "data/land-cover/cadastre/cadastre-91216-parcelles.json",
        Layers(Workspace.open(simulated), 2024),
    )
    (tmp_path / "parcelles.json.gz").write_bytes(gzip.compress(source.read_bytes(), 1))
    parcels = layers.cadastre(Layer(file=str(tmp_path / "parcelles.json.gz")), "PARCELLE", None, CRS)
    assert identifiers(parcels, "").str.fullmatch(r"91216\w{9}").sum() == 4241
    shutil.copy(source, tmp_path / "sheet.tar.bz2")
    with pytest.raises(InputError, match=r"sheet\.tar\.bz2 could not be read"):
        layers.cadastre(Layer(file=str(tmp_path / "sheet.tar.bz2")), "PARCELLE", None, CRS)


def test_a_doubtful_detection_shows_a_recorded_building_and_reports_no_other():
    shown = survey(HOUSES)
    doubtful = DetectedBuildings(shown.buildings, GROUND, shown.sure[2:])
    assert check_cadastre(doubtful, PARCELS, np.delete(HOUSES, [1, 2]), Rules()).checks["parcel"].tolist() == ["2"]


def test_two_houses_joined_by_a_porch_are_not_counted_twice():
    pair = shapely.union_all([shapely.box(4, 4, 14, 14), shapely.box(14, 8, 15, 10), shapely.box(15, 4, 25, 14)])
    found = check_cadastre(survey([pair, *HOUSES[1:]]), PARCELS, HOUSES[1:], Rules())
    assert found.checks["parcel"].tolist() == ["0", "0"]
    assert found.checks["area_m2"].tolist() == pytest.approx([101, 101], abs=1.5)
    assert found.parcels["unrecorded_m2"].sum() == pytest.approx(pair.area)
