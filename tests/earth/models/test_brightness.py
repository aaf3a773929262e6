"""No outlier decides the scale of a picture, and the tiles of one job share theirs."""

import numpy as np
import pytest

from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_sets import all_suited_to
from eo_stats.earth.models.training_region import TrainingRegion, statistics
from tests.earth.models.pictures import grove
from tests.earth.models.test_inference import card
from tests.helpers import write_raster

PICTURE = grove(0, 128)[0].astype(np.float32)


def seen(folder, *tiles, apart=0, model=None, **options):
    """Return what a model is shown of some tiles that lie from west to east."""
    paths = [
        write_raster(folder / f"{n}.tif", tile, west=600_000 + n * (tile.shape[2] + apart), size=1, **options)
        for n, tile in enumerate(tiles)
    ]
    with Reader() as reader:
        images = [Image.open(str(path), reader) for path in paths]
        images = all_suited_to(images, model or card("trees", "compact"), "the model")
        return [image.read(image.box) for image in images]


@pytest.mark.parametrize(
    ("white", "dtype", "outlier", "side"),
    [
        (1, np.float32, 1.6, 1),
        (1, np.float32, 3e30, 2),
        (1, np.float32, 2.5, 50),
        (255, np.uint16, 300, 1),
        (4095, np.uint16, 9000, 20),
        (4095, np.uint16, 65535, 70),
    ],
)
def test_glint_hot_pixels_and_bright_roofs_leave_the_rest_of_a_picture_alone(tmp_path, white, dtype, outlier, side):
    values = (PICTURE / 255 * white).astype(dtype)
    values[:, :side, :side] = outlier
    (shown,) = seen(tmp_path, values)
    assert np.abs(shown - PICTURE)[:, side:].max() < 1.01
    assert shown.max() == 255


@pytest.mark.parametrize(("darker", "apart"), [(5, 0), (30, 0), (5, 1000)])
def test_a_dark_tile_has_the_scale_of_the_others(tmp_path, darker, apart):
    tiles = [(PICTURE * 257 / factor).astype(np.uint16) for factor in (darker, 1)]
    dark, bright = seen(tmp_path, *tiles, apart=apart)
    assert bright.mean() == pytest.approx(PICTURE.mean(), rel=0.01)
    assert bright.mean() / dark.mean() == pytest.approx(darker, rel=0.01)


def test_pictures_of_different_cameras_each_keep_their_scale(tmp_path):
    tiles = [(PICTURE * 16).astype(np.uint16), (PICTURE * 257).astype(np.uint16), PICTURE / 255, PICTURE]
    for shown in seen(tmp_path, *tiles, apart=1000):
        assert shown.mean() == pytest.approx(PICTURE.mean(), rel=0.01)


def test_a_small_parcel_in_a_large_empty_picture_is_scaled_too(tmp_path):
    values = np.zeros((3, 1200, 1200), np.uint16)
    values[:, 120:248, 120:248] = PICTURE * 16
    assert np.nanmean(seen(tmp_path, values, nodata=0)[0]) == pytest.approx(PICTURE.mean(), rel=0.01)


def test_a_hot_pixel_decides_neither_the_normalisation_nor_the_check_of_a_land_cover_model(tmp_path):
    values = PICTURE / 255
    values[:, 0, 0] = 65535
    with Reader() as reader:
        image = Image.open(str(write_raster(tmp_path / "hot.tif", values)), reader)
        mean, std = statistics([TrainingRegion.load(image, image.box)], 1)
    assert std == pytest.approx(PICTURE.std((1, 2)) / 255, rel=0.02)
    model = card("land_cover", "unet", eight_bit=False, mean=[0.3] * 3)
    assert seen(tmp_path, values, model=model)[0][:, 1:].mean() == pytest.approx(np.mean(mean), rel=0.02)
