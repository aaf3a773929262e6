"""Orthophotos of more than 8 bits, or of reflectance, on their way to 0-255."""

from datetime import date

import numpy as np
import pytest
import rasterio
import shapely

from eo_stats.core.access import Access
from eo_stats.core.errors import InputError
from eo_stats.earth.preprocessing.observations import observe
from eo_stats.earth.settings import FolderSource
from eo_stats.earth.sources.folders import Folder
from tests.earth.models.pictures import grove
from tests.helpers import write_raster

PICTURE = grove(0, 160)[0].astype(np.float32)
COLOURS = ["red", "green", "blue"]


def observed(folder, values, stated=1, **settings):
    path = write_raster(folder / "2024-06.tif", values, size=0.2, names=COLOURS)
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = [stated] * 3
    options = FolderSource.model_validate(
        {"kind": "orthophotos", "path": str(folder), **settings}, context={"home": folder}
    )
    source = Folder("photos", options, Access())
    (scene,) = source.search(shapely.box(-180, -90, 180, 90), date(2024, 1, 1), date(2025, 1, 1), COLOURS)
    with source.reader() as reader:
        return observe(scene, reader.box(str(path)), {"photos": reader})


def test_glint_is_white_and_leaves_the_rest_alone(tmp_path):
    values = PICTURE / 255
    values[:, 0, 0] = 1.6
    shown = observed(tmp_path, values, scale=255)
    assert (shown[:, 1:] == PICTURE[:, 1:]).all()
    assert (shown[:, 0, 0] == 255).all()


def test_a_file_whose_own_scale_gives_reflectance_is_not_black(tmp_path):
    assert (observed(tmp_path, (PICTURE / 255 * 10_000).round().astype(np.uint16), stated=0.0001) == PICTURE).all()


@pytest.mark.parametrize(("values", "shade"), [(PICTURE / 255, "black"), ((PICTURE * 16).astype(np.uint16), "white")])
def test_a_scale_that_would_blank_the_picture_is_refused(tmp_path, values, shade):
    with pytest.raises(InputError, match=rf"would be {shade}\. Set sources\.photos\.scale"):
        observed(tmp_path, values, scale=1)
