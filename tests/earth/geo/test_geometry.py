import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.cogs import Band, RasterProfile, cog
from eo_stats.earth.geo.crs import LONLAT, hectares, legal_crs, outline_in, recognise, require_metres
from eo_stats.earth.geo.grid import Grid, Tile, outline_of, part
from eo_stats.earth.geo.resampling import resample
from tests.helpers import physical


@given(
    st.lists(st.tuples(st.floats(-3000, 3000), st.floats(-3000, 3000), st.floats(20, 900)), min_size=1, max_size=4),
    st.sampled_from([0.8, 10, 30]),
    st.integers(0, 70),
)
def test_tiles_cover_an_outline_exactly_once(discs, resolution, margin):
    outline = shapely.union_all([shapely.Point(x, y).buffer(radius) for x, y, radius in discs])
    grid = Grid("EPSG:2154", resolution, 256)
    squares = [outline_of(grid.box(tile)) for tile in grid.tiles(outline, margin)]
    assert shapely.area(shapely.intersection(squares, outline)).sum() == pytest.approx(outline.area)


@given(st.floats(-55, 55), st.floats(-25, 52), st.floats(0.01, 1))
def test_hectares_are_those_of_the_ellipsoid_in_any_crs(lon, lat, side):
    square = shapely.box(lon, lat, lon + side, lat + side)
    true = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(square.segmentize(0.001))[0]) / 1e4
    for crs in (LONLAT, "EPSG:3857", legal_crs(square)):
        assert hectares(outline_in(square, LONLAT, crs), crs) == pytest.approx(true, rel=1e-5)


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ((4.9, 44.9), 2154),
        ((9, 42), 2154),
        ((-61.5, 16.2), 5490),
        ((-61, 14.6), 5490),
        ((-53, 4), 2972),
        ((55.5, -21.1), 2975),
        ((45.15, -12.8), 4471),
        ((16.3, 41.2), 32633),
    ],
)
def test_each_territory_gets_its_legal_crs(place, code):
    assert legal_crs(shapely.Point(place).buffer(0.05)) == f"EPSG:{code}"


@pytest.mark.parametrize("crs", [LONLAT, "EPSG:3857", "EPSG:2975"])
def test_a_crs_that_does_not_measure_metres_there_is_refused(crs):
    with pytest.raises(InputError, match="Use EPSG:2154"):
        require_metres(crs, shapely.Point(4.9, 44.9).buffer(0.1), "crs")


@pytest.mark.parametrize(
    "file", ["trees/ign-ortho-20cm/test_data_rgb.tif", "land-cover/flair-herault/original_patch/mask_66.tif"]
)
def test_igns_odd_spellings_of_lambert_93_are_recognised(shared, file):
    with rasterio.open(shared / "data" / file) as dataset:
        assert recognise(dataset.crs, file) == "EPSG:2154"


@given(st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([1, 2, 3]))
def test_each_pixel_lands_on_its_own_ground(col, row, ratio):
    coarse = Grid("EPSG:2154", 10 * ratio, 1)
    source = coarse.box(coarse.cover((600, 600, 900, 900)))
    target = part(source.zoom_out(1 / ratio), col, row, 25, 20)
    numbered = np.arange(1, source.width * source.height + 1, dtype=np.uint16).reshape(1, *source.shape)
    rows, cols = (np.indices(target.shape) + np.array([row, col])[:, None, None]) // ratio
    inside = (rows >= 0) & (rows < source.height) & (cols >= 0) & (cols < source.width)
    assert (resample(numbered, source, target)[0] == (rows * source.width + cols + 1) * inside).all()


def test_what_is_never_written_to_a_cog_is_no_data(tmp_path):
    box = Grid("EPSG:2154", 10, 1).box(Tile("", 0, 0, 8, 8))
    with cog(tmp_path / "out.tif", box, RasterProfile([Band("percent")], "uint8", 255)) as canvas:
        canvas.write(np.zeros((1, 8, 2), np.uint8), part(box, 0, 0, 2, 8))
    assert np.isnan(physical(tmp_path / "out.tif")).sum() == 48
