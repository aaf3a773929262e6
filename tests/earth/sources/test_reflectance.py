"""Reflectance is right for every provider and baseline."""

import json
import shutil

import numpy as np
import pystac
import pytest
import rasterio
import shapely

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.crs import LONLAT, to_crs
from eo_stats.earth.preprocessing.composite_files import composite_files
from eo_stats.earth.sources.items import scene_of
from tests.earth.sources.fakes import CLEAR_QA, scene
from tests.helpers import invoke, physical

LANDSAT = "LC08_L2SP_198029_20240610_20240620_02_T1"


def recorded(shared, name, index=0):
    document = json.loads((shared / "services/recorded" / name).read_text())
    return (document if isinstance(document, list) else document.get("features", [document]))[index]


@pytest.mark.parametrize(
    ("recording", "keys", "shift"),
    [
        ("earth-search/search_s2_landsat_page1.json", ("red", "nir", "scl"), 0),
        ("earth-search/items_c1_l2a_13TDE_2024.json", ("red", "nir", "scl"), 1000),
        ("planetary-computer/search_s2_baseline0212.json", ("B04", "B08", "SCL"), 0),
        ("planetary-computer/search_s2_baseline0400_page1.json", ("B04", "B08", "SCL"), 1000),
        ("planetary-computer/items_s2_baseline0510.json", ("B04", "B08", "SCL"), 1000),
    ],
)
@pytest.mark.parametrize("through_pystac", [False, True])
def test_recorded_items_give_the_true_ndvi(shared, tmp_path, recording, keys, shift, through_pystac):
    path = scene(tmp_path, "S2", {"red": 500 + shift, "nir": 3500 + shift})
    item = recorded(shared, recording)
    if through_pystac:
        item = pystac.Item.from_dict(item).to_dict(transform_hrefs=False)
        assert "proj:epsg" not in item["properties"]
    for key, file in zip(keys, ("red.tif", "nir.tif", "mask.tif"), strict=True):
        item["assets"][key]["href"] = file
    path.write_text(json.dumps(item | {"geometry": json.loads(path.read_text())["geometry"]}))
    composite_files([path], ["red", "nir", "ndvi"], tmp_path / "out.tif")
    assert physical(tmp_path / "out.tif")[:, 5, 5] == pytest.approx([0.05, 0.35, 0.75], abs=1e-6)


def test_an_item_without_a_baseline_needs_its_own_scale(tmp_path):
    path = scene(tmp_path, "own", {"red": 1500}, properties={"s2:processing_baseline": None})
    with pytest.raises(InputError, match="reflectance is unknown"):
        composite_files([path], ["red"], tmp_path / "out.tif")
    item = json.loads(path.read_text())
    item["assets"]["red"] |= {"raster:scale": 0.0001, "raster:offset": -0.1}
    path.write_text(json.dumps(item))
    composite_files([path], ["red"], tmp_path / "out.tif")
    assert physical(tmp_path / "out.tif")[0, 0, 0] == pytest.approx(0.05)


DOUBTFUL = {"s2:processing_baseline": "05.11", "earthsearch:boa_offset_applied": False}


def test_an_offset_that_the_flag_cannot_tell_is_found_from_the_pixels(shared, tmp_path):
    results = []
    for kind in ("cog", "jp2"):
        with rasterio.open(shared / f"services/recorded/earth-search/S2A_33UWP_20230209_B04_{kind}_256px.tif") as real:
            path = scene(tmp_path, kind, {"red": real.read(1)}, properties=DOUBTFUL, side=256)
        composite_files([path], ["red"], tmp_path / f"{kind}.tif")
        results.append(physical(tmp_path / f"{kind}.tif"))
    # Earth Search clipped 119 negative values.
    assert np.count_nonzero(np.abs(results[0] - results[1]) > 1e-6) <= 119


def test_a_bright_scene_whose_offset_is_unknown_is_refused(tmp_path):
    path = scene(tmp_path, "S2_desert", {"red": 3000}, mask=np.full((32, 32), 5), properties=DOUBTFUL)
    invoke("composite", path, "--bands", "red", "--out", tmp_path / "out.tif").refused("S2_desert", "offset", "exclude")


def test_landsat_is_masked_and_adjusted_to_sentinel_2(tmp_path):
    quality = np.full((64, 64), CLEAR_QA)
    quality[:8], quality[40, 40] = 1, CLEAR_QA | 1 << 4
    path = scene(tmp_path, LANDSAT, {"red": 10_000, "nir08": 20_000}, mask=quality, west=600_000, north=4_999_980)
    composite_files([path], ["red", "nir"], tmp_path / "out.tif")
    red, nir = physical(tmp_path / "out.tif")
    assert (red[20, 20], nir[20, 20]) == pytest.approx(((0.075 - 0.0009) / 0.9765, (0.35 + 0.0001) / 0.9983), abs=6e-5)
    assert np.isnan(red).sum() == 8 * 64 + 9


def test_southern_scenes_in_northern_and_southern_zones_land_on_one_pixel(tmp_path):
    found = []
    for name, crs, north, size in ((LANDSAT, "EPSG:32640", -2_309_644, 30), ("S2", "EPSG:32740", 7_690_356, 10)):
        red = np.full((64, 64), 9000)
        red[32, 32] = 30_000
        path = scene(tmp_path, name, {"red": red}, crs=crs, west=338_767 - 32.5 * size, north=north + 32.5 * size)
        composite_files([path], ["red"], tmp_path / "out.tif", crs="EPSG:2975", resolution=10)
        with rasterio.open(tmp_path / "out.tif") as result:
            place = to_crs(shapely.Point(55.45, -20.88), LONLAT, "EPSG:2975")
            found.append(next(result.sample([place.coords[0]]))[0] == result.read(1).max())
    assert found == [True, True]


def test_requester_pays_files_are_refused_unless_allowed(shared):
    item = recorded(shared, "earth-search/search_s2_landsat_page1.json", 1)
    with pytest.raises(InputError, match="charged to the reader"):
        scene_of(item, "https://catalogue.example/search", "", ["red"])
    assert scene_of(item, "https://catalogue.example/search", "", ["red"], requester_pays=True).sensor == "landsat"


@pytest.mark.parametrize(
    ("recording", "band", "ending"),
    [
        ("planetary-computer/items_landsat_southern.json", "nir", "SR_B5.TIF"),
        ("landsatlook/LE07_L2SP_044033_20210329_SR.json", "nir", "SR_B4.TIF"),
        ("landsatlook/LT05_L2SR_087017_20090621_SR.json", "red", "SR_B3.TIF"),
    ],
)
def test_each_landsat_has_its_own_band_numbers(shared, recording, band, ending):
    assert (
        scene_of(recorded(shared, recording), "https://catalogue.example/", "", [band])
        .assets[band]
        .href.endswith(ending)
    )


def test_real_sentinel_2_scenes_give_numpys_median(shared, tmp_path):
    items = sorted((shared / "data/land-cover/s2-l2a-scl-2023").glob("*33TWM*/*.json"))
    with rasterio.open(items[0].with_name("B04.tif")) as first:
        composite_files(items, ["red", "clear"], tmp_path / "out.tif")
        places = [first.xy(row, col) for row in range(5, 910, 37) for col in range(5, 910, 41)]
    stack = []
    for item in items:
        with rasterio.open(item.with_name("B04.tif")) as red, rasterio.open(item.with_name("SCL.tif")) as scl:
            values, classes = (np.array(list(file.sample(places)), float)[:, 0] for file in (red, scl))
        stack.append(np.where(np.isin(classes, (2, 4, 5, 6, 7)) & (values > 0), values / 1e4, np.nan))
    with rasterio.open(tmp_path / "out.tif") as result:
        red, clear = np.array(list(result.sample(places))).T
    assert (clear == np.isfinite(stack).sum(0)).all()
    assert red[clear > 0] * 1e-4 - 0.1 == pytest.approx(np.nanmedian(np.array(stack)[:, clear > 0], 0), abs=5.1e-5)


@pytest.mark.parametrize(
    ("pattern", "low", "high"),
    [
        ("s2-l2a-scl-2020/*.json", 0.2, 0.45),
        ("landsat-c2-l2/LC08_L2SP_008059*/*_stac.json", 0.02, 0.1),
        ("landsat-c2-l2/LC08_L2SP_098084*/*_MTL.txt", 0.01, 0.25),
        ("landsat-c2-l2/LE07*/*_MTL.txt", 0.02, 0.15),
        ("landsat-c2-l2/LT05*/*_MTL.xml", 0.03, 0.2),
    ],
)
def test_real_downloads_are_read_from_beside_their_metadata(shared, tmp_path, pattern, low, high):
    item = next((shared / "data/land-cover").glob(pattern))
    copy = shutil.copytree(item.parent, tmp_path / "scene") / item.name
    invoke("composite", copy, "--bands", "red,nir,swir16", "--out", tmp_path / "out.tif").ok()
    assert low < np.nanmedian(physical(tmp_path / "out.tif")[0]) < high
