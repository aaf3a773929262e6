"""A layer or a raster is all of its files, wherever they are."""

import os
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pytest
import shapely

from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.settings import LabelLayer
from eo_stats.earth.sources.layers import Layers
from tests.helpers import write_raster

pytestmark = pytest.mark.xdist_group("s3")


class Place:
    """A folder of the user's, which `share` copies to S3 if that is where the workspace reads it."""

    def __init__(self, home, address, endpoint):
        self.folder = home / "inputs"
        self.folder.mkdir()
        self.address = address or str(self.folder)
        store = f'[store]\nendpoint = "{endpoint}"' if endpoint else ""
        (home / "eo-stats.toml").write_text(f'name = "a"\n[territory]\ncode = "26"\n{store}')
        self.layers = Layers(Workspace.open(home), 2024)

    def share(self):
        for path in self.folder.iterdir() if self.address.startswith("s3://") else ():
            self.layers.access.filesystem.put_file(str(path), f"{self.address}/{path.name}")

    def layer(self, name):
        self.share()
        return LabelLayer(file=f"{self.address}/{name}")


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "folder":
        return Place(tmp_path, None, None)
    return Place(tmp_path, f"{request.getfixturevalue('bucket')}/in", request.getfixturevalue("s3_endpoint"))


def square(code):
    return gpd.GeoDataFrame({"class": [code]}, geometry=[shapely.box(7e5, 66e5, 7.1e5, 66.1e5)], crs=2154)


def test_labels_corrected_in_a_shapefiles_dbf_alone_are_read(place):
    square("11").to_file(place.folder / "labels.v2.shp")
    before = place.layers.identity(place.layer("labels.v2.shp"))
    table = place.folder / "labels.v2.dbf"
    table.write_bytes(table.read_bytes().replace(b" 11 ", b" 21 "))
    layer = place.layer("labels.v2.shp")
    assert place.layers.identity(layer) != before
    assert place.layers.read(layer)["class"].tolist() == ["21"]


@pytest.mark.parametrize(
    ("name", "companions"),
    [
        ("a.shp", "a.DBF a.shx a.prj a.CPG"),
        ("a.tif", "a.tif.aux.xml a.tfw a.tifw a.wld a.tif.msk a.tif.ovr"),
        ("a.jp2", "a.j2w a.tab"),
        ("a.tab", "a.dat a.map"),
        ("E0001.THF", "ED0AT1.VEC ED0ASE.GEO ED0ASE.SCD"),
    ],
)
def test_every_companion_counts_and_no_other_file(place, name, companions):
    def identity_with(other):
        (place.folder / other).write_text("1")
        return str(place.layers.identity(place.layer(name)))

    seen = [identity_with(other) for other in [name, *companions.split()]]
    assert len(set(seen)) == len(seen)
    assert {identity_with(other) for other in ("ab.dbf", "a.qml", "b.tfw", "a.gpkg-wal")} == {seen[-1]}


def test_an_edit_that_is_still_in_a_geopackages_log_is_read(place):
    square("11").to_file(place.folder / "a.gpkg", SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(place.folder / "a.gpkg", isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        before = place.layers.identity(place.layer("a.gpkg"))
        editor.execute("SELECT * FROM a").fetchall()
        assert place.layers.identity(place.layer("a.gpkg")) == before
        editor.execute("UPDATE a SET class = '21'")
        layer = place.layer("a.gpkg")
        assert place.layers.identity(layer) != before
        assert place.layers.read(layer)["class"].tolist() == ["21"]


def test_a_rasters_companion_is_read_on_s3_as_on_a_disk(place):
    write_raster(place.folder / "a.tif", np.ones((8, 8), np.uint8))
    for nodata in (1, 2):
        band = f'<PAMRasterBand band="1"><NoDataValue>{nodata}</NoDataValue></PAMRasterBand>'
        (place.folder / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
        with Reader(place.layers.access) as reader:
            assert reader.use(place.layer("a.tif").file, lambda dataset: dataset.nodata) == nodata


def test_a_geojson_file_is_found_by_its_name(place):
    square("11").to_file(place.folder / "a.geojson")
    assert len(place.layers.read(place.layer("a.geojson"))) == 1


def test_two_years_files_with_the_same_name_size_and_time_are_told_apart(tmp_path):
    place, paths = Place(tmp_path, None, None), [f"{year}/truth.tif" for year in (2023, 2024)]
    for value, path in enumerate(paths):
        os.utime(write_raster(place.folder / path, np.full((8, 8), value, np.uint8)), (0, 0))
    first, second = (place.layers.identity(place.layer(path)) for path in paths)
    assert first != second
