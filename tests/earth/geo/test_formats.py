"""Formats that are read as people draw them, and those that are named as not read."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from eo_stats.core.errors import InputError
from eo_stats.core.tables import read_table
from eo_stats.earth.geo.raster_files import files_behind, is_raster
from eo_stats.earth.geo.vectors import read_vector
from tests.helpers import invoke, write_raster


def test_a_territory_in_two_kml_folders_is_one_territory(shared, tmp_path):
    invoke("init", tmp_path / "out", "--territory", shared / "inputs/kml-folders/folders.kml").ok()
    assert gpd.read_file(tmp_path / "out/territory.gpkg").to_crs(2154).area.sum() / 1e4 == pytest.approx(178, abs=0.5)


def test_kml_folders_may_be_nested_empty_or_of_one_name(tmp_path):
    def folder(name, inner=""):
        return f"<Folder><name>{name}</name>{inner}</Folder>"

    a, b, c = (f"<Placemark><Point><coordinates>{x},44</coordinates></Point></Placemark>" for x in (1, 2, 3))
    body = folder("woods", a + folder("vines", b)) + folder("empty") + folder("woods", c)
    (tmp_path / "a.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>')
    features = read_vector(tmp_path / "a.kml")
    assert sorted(features.geometry.x) == [1, 2, 3]
    assert features["folder"][features.geometry.x == 2].item() == "vines"


@pytest.mark.parametrize(("encoding", "mark"), [("utf-8", 0), ("utf-8", 0x57), ("cp1252", 0x57), ("cp850", 2)])
def test_a_shapefile_without_a_cpg_is_decoded_whatever_its_header_says(tmp_path, encoding, mark):
    names = ["Léguevin", "Die" if encoding == "cp850" else "Cœuvres"] * 100
    features = gpd.GeoDataFrame({"nom": names}, geometry=[shapely.Point(5, 44)] * 200, crs=4326)
    features.to_file(tmp_path / "a.shp", encoding=encoding)
    (tmp_path / "a.cpg").unlink()
    content = bytearray((tmp_path / "a.dbf").read_bytes())
    content[29] = mark
    (tmp_path / "a.dbf").write_bytes(content)
    assert read_vector(tmp_path / "a.shp")["nom"].tolist() == names


@pytest.mark.parametrize(
    ("name", "read", "words"),
    [
        ("a.sav", lambda path: read_table(path, ["code"]), r"an SPSS file.*not read.*CSV and Excel"),
        ("a.ods", lambda path: read_table(path, ["code"]), r"OpenDocument.*not read.*\.xlsx"),
        ("a.dwg", read_vector, r"AutoCAD.*not read.*GeoPackage.*KML"),
        ("a.qqq", read_vector, r"a \.qqq file.*not read.*GeoPackage"),
        ("a.gpkg", read_vector, "could not be read.*whole file"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_those_that_are(tmp_path, name, read, words):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=words):
        read(tmp_path / name)


def test_utf_8_with_rare_letters_is_not_taken_for_windows_1252(tmp_path):
    (tmp_path / "a.csv").write_text("code,label\n1,刽暗暴脖\n2,olive\n", "utf-8")
    assert read_table(tmp_path / "a.csv", ["label"]).cells["label"].tolist() == ["刽暗暴脖", "olive"]


def test_a_geopackage_is_a_raster_or_not_by_its_content(tmp_path):
    raster = write_raster(tmp_path / "a.gpkg", np.ones((4, 4), np.uint8))
    gpd.GeoDataFrame(geometry=[shapely.Point(5, 44)], crs=4326).to_file(tmp_path / "b.gpkg")
    assert (is_raster(str(raster)), is_raster(str(tmp_path / "b.gpkg"))) == (True, False)
    assert str(tmp_path / "a.hdr") in files_behind(str(write_raster(tmp_path / "a.bil", np.ones((4, 4), np.uint8))))
