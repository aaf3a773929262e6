import warnings

import geopandas as gpd
import numpy as np
import pystac
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import reproject

from eo_stats.core.errors import CoverageError, InputError
from eo_stats.earth.geo.crs import transformer
from eo_stats.earth.preprocessing.composite_files import composite_files
from eo_stats.earth.preprocessing.median import median
from eo_stats.earth.sources.deliveries.dates import date_in
from tests.earth.sources.fakes import NORTH, WEST, scene
from tests.helpers import edit, invoke, physical, preprocess, write_raster


@given(st.integers(1, 24), st.floats(0, 1), st.integers(0, 99))
def test_the_median_is_numpys(dates, cloudy, seed):
    rng = np.random.default_rng(seed)
    clear = rng.random((dates, 1, 9, 11)) > cloudy
    values = (rng.integers(1, 65536, (dates, 2, 9, 11)) * clear).astype(np.uint16)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = np.nan_to_num(np.ceil(np.nanmedian(np.where(values > 0, values, np.nan), axis=0)))
    assert (median(list(values), clear.sum(0)[0]) == expected).all()


def composite(tmp_path, items, bands=("red", "clear"), **options):
    composite_files(items, bands, tmp_path / "out.tif", **options)
    return physical(tmp_path / "out.tif")


def test_a_reprocessed_scene_counts_once_at_its_newest_baseline(tmp_path):
    items = [
        scene(tmp_path, f"S2A_{n}_L2A", {"red": red}, properties={"s2:processing_baseline": b})
        for n, red, b in ((0, 700, "03.00"), (1, 1500, "05.00"))
    ]
    assert np.unique(composite(tmp_path, items).round(4)).tolist() == [0.05, 1]


def test_the_two_parts_of_a_split_tile_make_a_whole(tmp_path):
    north = np.indices((64, 64))[0] < 40
    items = [scene(tmp_path, "S2A_0", {"red": 500 * north}), scene(tmp_path, "S2A_1", {"red": 500 * north[::-1]})]
    assert np.unique(composite(tmp_path, items).round(4)).tolist() == [0.05, 1]


def test_overlapping_tiles_in_two_zones_are_one_observation(tmp_path):
    here = {"west": 735_000, "north": 5_000_000}
    x, y = np.round(transformer("EPSG:32631", "EPSG:32632").transform(735_000, 5_000_000), -1)
    items = [
        scene(tmp_path, "S2A_31", {"red": 500}, **here),
        scene(tmp_path, "S2A_32", {"red": 500}, crs="EPSG:32632", west=x + 200, north=y),
    ]
    red, clear = composite(tmp_path, items)
    assert np.nanmax(clear) == 1
    assert 1.1 * 64**2 < np.isfinite(red).sum() < 1.9 * 64**2


def test_cloud_edges_are_grown_even_from_beyond_the_bounds(tmp_path):
    mask = np.full((32, 32), 4)
    mask[10, 10], mask[25, 25] = 9, 0
    items = [scene(tmp_path, "S2", {"red": 500}, mask=mask)]
    assert np.isnan(composite(tmp_path, items)[0]).sum() == 10 * 10 + 2 * 2
    assert np.isnan(composite(tmp_path, items, bounds=(WEST, NORTH - 400, WEST + 180, NORTH))[0]).sum() == 10 * 2


def test_chunks_leave_no_trace_in_a_warped_composite(tmp_path):
    rng, side = np.random.default_rng(0), 1200
    red, swir = rng.integers(1, 9000, (3, side, side)), rng.integers(1, 9000, (3, side // 2, side // 2))
    items = [
        scene(tmp_path, f"S2_{n}", {"red": red[n], "swir16": swir[n]}, day=f"2024-06-0{n + 1}", side=side)
        for n in range(3)
    ]
    found = composite(tmp_path, items, ["swir16", "red"], crs="EPSG:2154")
    native = np.stack([np.median(swir, 0).repeat(2, 0).repeat(2, 1), np.median(red, 0)]) / 1e4
    expected = np.full_like(found, np.nan)
    with rasterio.open(tmp_path / "out.tif") as out, rasterio.open(items[0].with_name("red.tif")) as first:
        assert (out.descriptions, out.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (("swir16", "red"), "COG")
        reproject(
            native,
            expected,
            first.transform,
            src_crs=first.crs,
            dst_transform=out.transform,
            dst_crs=out.crs,
            dst_nodata=np.nan,
        )
    # GDAL places pixels to an eighth of their size, so two warps disagree on a few.
    assert np.isclose(found, expected, equal_nan=True).mean() > 0.97
    assert np.isfinite(found).sum() == pytest.approx(np.isfinite(expected).sum(), rel=1e-4)


def test_a_coarser_composite_averages(tmp_path):
    stripes = 1000 + 2000 * (np.indices((64, 64))[1] % 2)
    assert np.unique(
        composite(tmp_path, [scene(tmp_path, "S2", {"red": stripes})], ["red"], resolution=40).round(4)
    ) == [0.2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--bands", "red,swir16"], ["no band 'swir16'", "it has red"]),
        (["--bands", "red", "--crs", "EPSG:4326"], ["EPSG:2154"]),
        (["--bands", "red", "--crs", "Lambert"], ["'Lambert'"]),
        (["--bands", "red", "--resolution", "0.001"], ["limit"]),
        (["--bands", "red", "--resolution", "0"], ["positive"]),
        (["--bands", "red", "--bounds", "500000", "4000000", "500100", "4000100"], ["No scene"]),
    ],
)
def test_bad_requests_write_nothing(tmp_path, options, words):
    invoke("composite", scene(tmp_path, "S2", {"red": 500}), *options, "--out", tmp_path / "new/out.tif").refused(
        *words
    )
    assert not list(tmp_path.glob("new/*"))


def test_a_truncated_file_is_named(tmp_path):
    item = scene(tmp_path, "S2", {"red": np.random.default_rng(0).integers(1, 9000, (512, 512))}, side=512)
    file = item.with_name("red.tif")
    file.write_bytes(file.read_bytes()[:200_000])
    invoke("composite", item, "--bands", "red", "--out", tmp_path / "out.tif").refused(file)


def workspace(tmp_path, source, ground=None, crs="EPSG:32631", product='[land_use]\nbands = ["red"]'):
    ground = ground or shapely.box(WEST, NORTH - 640, WEST + 640, NORTH)
    gpd.GeoDataFrame(geometry=[ground], crs=crs).to_file(tmp_path / "territory.gpkg")
    text = (
        f'name = "t"\ncrs = "{crs}"\nterritory = "territory.gpkg"\n[sources.s]\n{source}\n{product}\nsources = ["s"]\n'
    )
    (tmp_path / "eo-stats.toml").write_text(text)
    return tmp_path


def test_gaps_are_filled_from_the_past_and_never_from_the_future(tmp_path):
    rows = np.indices((32, 32))[0]
    for day, red, clear in (
        ("04-10", 400, rows >= 4),
        ("05-10", 500, rows >= 10),
        ("06-10", 600, rows >= 16),
        ("07-01", 700, rows >= 0),
    ):
        scene(tmp_path / "scenes", f"S2_{red}", {"red": red}, mask=np.where(clear, 4, 0), day=f"2024-{day}")
    plan, key = preprocess(workspace(tmp_path, 'kind = "stac"\nurl = "scenes"'), "land_use", "2024-06")
    record = plan.store.read(key)
    (item,) = pystac.Catalog.from_file(plan.store.href("stac/catalog.json")).get_items(recursive=True)
    href = item.assets["image"].get_absolute_href()
    with rasterio.open(href) as tile:
        row, col = tile.index(WEST + 5, NORTH - 5)
    red, clear = physical(href)[:, row : row + 64, col]
    assert np.nan_to_num(red).round(4).tolist() == [0] * 8 + [0.04] * 12 + [0.05] * 12 + [0.06] * 32
    assert np.nan_to_num(clear).tolist() == [0] * 32 + [1] * 32
    assert (record["coverage"], record["month_coverage"]) == (0.875, 0.5)
    assert (item.properties["eo_stats:coverage"], item.properties["eo_stats:scenes"]) == (
        0.875,
        ["S2_600", "S2_500", "S2_400"],
    )


def test_a_cloudy_month_rests_on_earlier_imagery_unless_the_settings_forbid_it(tmp_path, monkeypatch):
    scene(tmp_path / "scenes", "S2_may", {"red": 500}, day="2024-05-10")
    scene(tmp_path / "scenes", "S2_june", {"red": 5000}, mask=np.full((32, 32), 9))
    home = workspace(tmp_path, 'kind = "stac"\nurl = "scenes"')
    plan, key = preprocess(home, "land_use", "2024-06")
    assert [plan.store.read(key)[name] for name in ("coverage", "month_coverage")] == [1, 0]
    monkeypatch.setenv("EO_STATS_LAND_USE__MIN_MONTH_COVERAGE", "0.2")
    with pytest.raises(CoverageError, match="own imagery shows 0%"):
        preprocess(home, "land_use", "2024-06")
    with pytest.raises(CoverageError, match="No image of 2024-07"):
        preprocess(home, "land_use", "2024-07")


@pytest.mark.parametrize(
    ("name", "options", "settings", "words"),
    [
        ("a_20240610.tif", {"crs": None}, "scale = 0.0001", "a_20240610.tif has no coordinate system"),
        ("a_20240610.tif", {"names": ["nir"]}, "scale = 0.0001", "no band red; it has nir"),
        ("a_20240610.tif", {"names": None}, "scale = 0.0001", "List them in sources.s.bands"),
        ("a_20240610.tif", {}, "", "Set sources.s.scale"),
        ("a_20240610.tif", {}, "scale = 1", "reflectance above 3"),
        ("image.tif", {}, "scale = 0.0001", "no date in its name"),
        ("a_10-06-2024.tif", {}, "scale = 0.0001", "day first or month first"),
    ],
)
def test_a_folders_faults_are_named(tmp_path, name, options, settings, words):
    write_raster(tmp_path / "images" / name, np.full((64, 64), 500, np.int16), **({"names": ["B04"]} | options))
    with pytest.raises(InputError, match=words):
        preprocess(workspace(tmp_path, f'kind = "folder"\npath = "images"\n{settings}'), "land_use", "2024-06")


@pytest.mark.parametrize(
    "name", ["S2_20240617T1030.tif", "x 2024-06-17.TIF", "2024_06_17_T31TCJ.tif", "vol 17.06.2024.tif"]
)
def test_dates_are_found_in_names(name):
    assert str(date_in(name)) == "2024-06-17"


@pytest.mark.parametrize(
    ("folder", "period", "centre", "crs", "resolution"),
    [
        ("s2-l2a-scl-2023", "2023-08", (570_000, 5_100_000), "EPSG:32633", 120),
        ("s2-l2a-scl-2020", "2020-02", (250_000, 2_750_000), "EPSG:32629", 100),
        ("landsat-c2-l2", "1998-03", (760_000, -3_830_000), "EPSG:32655", 3000),
    ],
)
def test_the_dags_preprocessing_works_on_real_scenes(shared, tmp_path, folder, period, centre, crs, resolution):
    source = f'kind = "stac"\nurl = "{shared}/data/land-cover/{folder}"'
    home = workspace(tmp_path, source, shapely.Point(centre).buffer(25_000), crs)
    edit(home, '["red"]', f'["red", "nir", "ndvi"]\nresolution = {resolution}\ntile_size = 256\nmin_coverage = 0.5')
    plan, key = preprocess(home, "land_use", period)
    for tile in plan.store.read(key)["tiles"].values():
        red, nir, ndvi, _ = physical(plan.store.href(tile))
        assert 0 < np.nanmedian(red) < np.nanmedian(nir) < 0.6
        assert np.nanmedian(np.abs(ndvi - (nir - red) / (nir + red))) < 1e-3
