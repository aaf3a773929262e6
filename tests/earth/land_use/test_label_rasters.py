"""Rasters of labels in a workspace, in other formats than GeoTIFF and in colours."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil

from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.workspace import Workspace
from eo_stats.earth.settings import LabelLayer
from eo_stats.earth.sources.layers import Layers
from tests.helpers import edit, produce, rows, train, write_raster


def in_colours(path, out):
    palette = np.zeros((256, 3), np.uint8)
    for category in load_nomenclature("teruti13").classes:
        palette[category.value] = list(bytes.fromhex(category.colour[1:]))
    with rasterio.open(path) as codes:
        place = {"west": codes.bounds.left, "north": codes.bounds.top, "size": codes.res[0], "crs": codes.crs}
        write_raster(out, palette[codes.read(1)].transpose(2, 0, 1), **place)


@pytest.mark.slow
@pytest.mark.xdist_group("produced")
def test_a_coloured_erdas_file_trains_and_estimates_as_the_geotiff_of_codes_does(home, caplog):
    caplog.set_level("INFO", "eo_stats")

    def outcome():
        caplog.clear()
        train(home, "land_use", name="other", architecture="random-forest")
        said = [line for line in caplog.messages if line.startswith(("Read ", "  "))]
        return said, rows(produce(home, "land_use", "2023-06").table())["value"].tolist()

    before = outcome()
    in_colours(home / "inputs/truth-2023.tif", home / "inputs/colours.img")
    edit(home, 'labels = "inputs/truth-2023.tif"', 'labels = "inputs/colours.img"')
    edit(home, 'file = "inputs/truth-2023.tif"', 'file = "inputs/colours.img"')
    assert outcome() == before
    assert any(line.startswith("  31 Forests: ") for line in before[0])


def test_a_vrt_changes_with_the_raster_behind_it(tmp_path):
    (tmp_path / "eo-stats.toml").write_text('name = "a"\n[territory]\ncode = "26"\n')
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", np.ones((4, 4), np.uint8)), tmp_path / "a.vrt", driver="VRT")
    layers, layer = Layers(Workspace.open(tmp_path), 2024), LabelLayer(file=str(tmp_path / "a.vrt"))
    identity, content = layers.identity(layer), layers.content(layer, None)
    write_raster(tmp_path / "a.tif", np.full((4, 4), 2, np.uint8), nodata=0)
    assert layers.is_raster(layer)
    assert layers.identity(layer) != identity
    assert layers.content(layer, None) != content
