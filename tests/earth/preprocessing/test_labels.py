import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.core.crosswalks import load_crosswalk
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import CODE_LISTS, load_nomenclature
from eo_stats.earth.geo.grid import Grid, part
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.vectors import read_vector
from eo_stats.earth.preprocessing.training_labels import UNLABELLED, RasterLabels, VectorLabels, layered
from eo_stats.earth.tiles.training_areas import random_squares
from tests.helpers import write_raster

TERUTI, GRID = load_nomenclature("teruti13"), Grid("EPSG:2154", 10, 1)


@pytest.mark.parametrize(("nodata", "expected"), [(None, [UNLABELLED, 1, 255]), (255, [0, 1, UNLABELLED])])
def test_unlabelled_pixels_are_no_class(tmp_path, nodata, expected):
    path = str(write_raster(tmp_path / "labels.tif", np.array([[0, 1, 255]], np.uint8), nodata=nodata))
    with Reader() as reader:
        labels = RasterLabels([path], reader)
        assert labels.on(reader.box(path)).tolist() == [expected]
        assert labels.at(600_005 + np.arange(4) * 10, np.full(4, 4_999_995), "EPSG:32631").tolist() == [
            *expected,
            UNLABELLED,
        ]


@pytest.mark.parametrize("name", sorted(path.stem for path in CODE_LISTS.glob("to_teruti13/*.csv")))
def test_built_in_crosswalks_lead_to_teruti_classes(name):
    assert set() < set(load_crosswalk(name, TERUTI).values.values()) - {None} <= set(TERUTI.code_of_value)


def test_a_users_crosswalk_converts_what_it_names_and_refuses_unknown_classes(tmp_path):
    (tmp_path / "own.csv").write_text("Code;Classe\n01;Forêts\nMosaic;\n*;21\n")
    crosswalk = load_crosswalk(str(tmp_path / "own.csv"), TERUTI)
    assert [crosswalk.value(code) for code in ("1", "MOSAIC", "other")] == [31, None, 21]
    (tmp_path / "own.csv").write_text("code,class\n1,99\n")
    with pytest.raises(InputError, match=r"own\.csv, row 2.*'99'"):
        load_crosswalk(str(tmp_path / "own.csv"), TERUTI)


@pytest.mark.parametrize(
    ("codes", "dtype"),
    [((3301010100, 3301010101), np.uint32), ((3301010100, 3301010101), np.float64), ((2.1, 3.1), np.float32)],
)
def test_a_crosswalk_reads_a_rasters_codes_to_the_last_digit(tmp_path, codes, dtype):
    (tmp_path / "own.csv").write_text(f"code,class\n{codes[0]},21\n{codes[1]},31\n*,11\n")
    path = str(write_raster(tmp_path / "labels.tif", np.array([[*codes, 7]], dtype)))
    with Reader() as reader:
        labels = RasterLabels([path], reader, TERUTI, None, load_crosswalk(str(tmp_path / "own.csv"), TERUTI))
        assert labels.on(reader.box(path)).tolist() == [[21, 31, 11]]


def test_real_corine_converts_only_its_unmixed_classes(shared):
    path = str(shared / "data/land-cover/corine-lot/CLC2018_Lot.tif")
    with Reader() as reader:
        codes = reader.use(path, lambda dataset: dataset.read(1))
        classes = RasterLabels([path], reader, TERUTI, None, load_crosswalk("corine44", TERUTI)).on(reader.box(path))
    assert ((classes == 31) == np.isin(codes, (311, 312, 313))).all()
    assert (classes[np.isnan(codes) | (codes == 242)] == UNLABELLED).all()


def test_real_rpg_parcels_convert_by_group(shared):
    parcels = read_vector(shared / "data/land-cover/rpg/rpg.gpkg", layer="rpgExtract")
    labels = VectorLabels(parcels, "code_group", "rpg", TERUTI, load_crosswalk("rpg_groups", TERUTI))
    found = labels.at(*shapely.get_coordinates(parcels.representative_point()).T, "EPSG:2154")
    cereals = parcels["CODE_GROUP"].astype(int).between(1, 4)
    assert cereals.any()
    assert (found[cereals] == 21).all()


def test_later_layers_cover_earlier_ones_and_edges_are_ignored_across_blocks():
    def polygon(code, *bounds):
        return VectorLabels(
            gpd.GeoDataFrame({"class": [code]}, geometry=[shapely.box(*bounds)], crs=2154), "class", "", TERUTI
        )

    x, y = 700_000, 6_600_000
    stack = [(polygon("Forêts", x, y - 900, x + 80, y + 900), 20), (polygon(11, x + 30, y, x + 40, y + 10), 0)]
    box = GRID.box(GRID.cover((x, y, x + 100, y + 10)))
    assert layered(stack, box).tolist() == [[-1, -1, 31, 11, 31, 31, -1, -1, -1, -1]]
    assert layered(stack, part(box, 5, 0, 2, 1)).tolist() == [[31, -1]]


@given(st.floats(200, 60_000), st.integers(0, 9))
def test_drawn_training_ground_takes_little_of_the_territory(radius, seed):
    territory = shapely.Point(700_000, 6_600_000).buffer(radius)
    ground = random_squares(territory, 10, seed)
    assert ground.area >= 40 * 1280**2
    assert ground.intersection(territory).area <= 0.05 * territory.area
