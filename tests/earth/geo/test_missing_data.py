import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

from eo_stats.earth.geo.grid import part
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from tests.helpers import invoke, physical, write_raster

ROWS, COLS = np.indices((160, 160))
# A wedge, as a warp leaves.
GONE = COLS < 70 - ROWS // 2


def ground(count, dtype, fill=None):
    values = np.random.default_rng(0).integers(60, 200, (count, 160, 160)).astype(dtype)
    return values if fill is None else np.where(GONE, dtype(fill), values)


def with_alpha(path, count, dtype, opaque, **options):
    write_raster(path, np.concatenate([ground(count, dtype), [np.where(GONE, 0, opaque).astype(dtype)]]), **options)
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [*[ColorInterp.undefined] * count, ColorInterp.alpha]


def with_mask(path, internal):
    write_raster(path, ground(3, np.uint16))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as file:
        file.write_mask(~GONE)


def with_colour_table(path):
    write_raster(path, ground(1, np.uint8, 7), photometric="PALETTE")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {entry: (entry, 255 - entry, 9) for entry in range(256)} | {7: (0, 0, 0)})


WAYS = {
    "alpha after five float bands": lambda path: with_alpha(path, 5, np.float32, 255),
    "alpha of 0 and 1": lambda path: with_alpha(path, 4, np.float32, 1),
    "alpha after five 16-bit bands": lambda path: with_alpha(path, 5, np.uint16, 65535),
    "8-bit alpha in 16 bits": lambda path: with_alpha(path, 3, np.uint16, 255),
    "alpha beside a nodata value": lambda path: with_alpha(path, 3, np.uint8, 255, nodata=1),
    "alpha after infrared": lambda path: with_alpha(path, 4, np.uint8, 255),
    "internal mask": lambda path: with_mask(path, True),
    "mask file": lambda path: with_mask(path, False),
    "NaN": lambda path: write_raster(path, ground(2, np.float32, np.nan)),
    "16-bit zeros": lambda path: write_raster(path, ground(4, np.uint16, 0)),
    "float zeros beside another nodata value": lambda path: write_raster(path, ground(4, np.float32, 0), nodata=-1),
    "zeros in one band": lambda path: write_raster(path, ground(1, np.float32, 0)),
    "black border": lambda path: write_raster(path, ground(3, np.uint8, 0)),
    "black border in a colour table": with_colour_table,
    "untagged -9999": lambda path: write_raster(path, ground(3, np.int16, -9999)),
    "the least float": lambda path: write_raster(path, ground(3, np.float32, -3.4028235e38), nodata=-3.40282e38),
}


def absent(path, *window):
    with Reader() as reader:
        image = Image.open(str(path), reader)
        return np.isnan(image.read(part(image.box, *window) if window else image.box)).any(axis=0)


@pytest.mark.parametrize("way", WAYS)
def test_missing_data_is_neither_read_nor_composited(tmp_path, way):
    path = tmp_path / "a.tif"
    WAYS[way](path)
    assert (absent(path) == GONE).all()
    with rasterio.open(path) as file:
        scale = () if file.dtypes[0] == "uint8" else ("--scale", 1e-3)
    invoke("composite", path, "--band-names", "red", *scale, "--bands", "red", "--out", tmp_path / "out.tif").ok()
    assert (np.isnan(physical(tmp_path / "out.tif")[0]) == GONE).all()


def test_black_shadows_and_water_that_is_0_in_some_bands_are_ground(tmp_path):
    picture = ground(3, np.uint8)
    picture[:, 50:65, 20:140] = 0
    picture[:, :5, :5] = 0
    assert not absent(write_raster(tmp_path / "shadows.tif", picture)).any()
    image = ground(4, np.uint16)
    image[:2, GONE] = 0
    path = write_raster(tmp_path / "water.tif", image, names=["nir", "red", "green", "blue"])
    invoke("composite", path, "--scale", 1e-3, "--bands", "nir,red", "--out", tmp_path / "out.tif").ok()
    assert not np.isnan(physical(tmp_path / "out.tif")).any()


def test_an_infrared_band_that_is_tagged_as_alpha_hides_nothing(tmp_path):
    values = ground(4, np.uint8)
    values[3, GONE] = 0
    assert not absent(write_raster(tmp_path / "a.tif", values, photometric="RGB", alpha="YES")).any()


def test_a_border_blurred_by_jpeg_is_missing_up_to_its_edge(tmp_path):
    smooth = np.where(GONE, 0, 90 + ROWS // 4).astype(np.uint8)
    found = absent(write_raster(tmp_path / "a.tif", [smooth] * 3, compress="JPEG", photometric="YCBCR", blockysize=16))
    assert found[GONE].mean() > 0.98
    assert not found[~GONE].any()


@given(st.integers(0, 150), st.integers(0, 150), st.integers(1, 10))
def test_a_black_border_is_the_same_in_any_window(tmp_path_factory, col, row, side):
    path = write_raster(tmp_path_factory.mktemp("border") / "a.tif", ground(3, np.uint8, 0))
    assert (absent(path, col, row, side, side) == GONE[row : row + side, col : col + side]).all()
