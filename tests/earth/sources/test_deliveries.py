import shutil

import numpy as np
import pytest
import rasterio
import shapely

from eo_stats.core.access import Access
from eo_stats.core.errors import InputError
from eo_stats.core.s3 import own_bucket
from eo_stats.earth.geo.bands import common_names
from eo_stats.earth.sources.deliveries.finding import find_deliveries
from tests.earth.preprocessing.test_composites import workspace
from tests.earth.sources import deliveries
from tests.earth.sources.deliveries import FORMS, REFLECTANCE, SEEN
from tests.helpers import invoke, physical, preprocess, write_raster

BANDS = ["red", "nir", "swir16"]


def composite(tmp_path, *arguments, bands="red,nir,swir16"):
    result = invoke("composite", *arguments, "--bands", bands, "--out", tmp_path / "out.tif")
    return result if result.status else physical(tmp_path / "out.tif")


def assert_right(values, form="", seen=SEEN):
    for band, plane in zip(BANDS, values, strict=False):
        assert (~np.isnan(plane) == seen).all()
        # Landsat is adjusted to Sentinel-2.
        assert np.abs(plane - REFLECTANCE[band])[seen].max() < (0.004 if "landsat" in form else 1e-4)


def from_source(tmp_path, source):
    ground = shapely.box(600_000, 5_000_000 - 960, 600_960, 5_000_000)
    product = f"[land_use]\nbands = {BANDS}\nmin_coverage = 0.5"
    plan, key = preprocess(workspace(tmp_path, source, ground, product=product), "land_use", "2024-06")
    (tile,) = plan.store.read(key)["tiles"].values()
    with rasterio.open(plan.store.href(tile)) as image:
        row, col = image.index(600_005, 4_999_995)
    return physical(plan.store.href(tile))[:, row : row + 96, col : col + 96]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_reflectance_in_a_composite_and_in_a_source(tmp_path, form):
    named = FORMS[form](tmp_path / "downloads")
    assert_right(composite(tmp_path, named), form)
    assert_right(from_source(tmp_path, 'kind = "folder"\npath = "downloads"'), form)


def test_an_archive_is_read_in_its_bucket(tmp_path, bucket, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    files = Access(own_bucket()).filesystem
    files.put(str(FORMS["safe zipped"](tmp_path)), f"{bucket}/in/june.zip")
    files.put(str(deliveries.theia(tmp_path)), f"{bucket}/in/theia", recursive=True)
    for path in ("in/*.zip", "in/th*"):
        assert_right(from_source(tmp_path, f'kind = "folder"\npath = "{bucket}/{path}"'))


def test_a_product_is_named_by_its_metadata_by_its_files_or_by_a_pattern(tmp_path):
    root = deliveries.safe(tmp_path)
    assert_right(composite(tmp_path, root / "MTD_MSIL2A.xml"))
    assert_right(composite(tmp_path, *root.rglob("*_?0m.jp2")))
    (tmp_path / "out.tif").unlink()
    # The product's own offset is kept, or a folder that spans two baselines would be wrong in one.
    assert_right(from_source(tmp_path, 'kind = "folder"\npath = "*.SAFE"\nscale = 0.0001'))


def test_a_product_that_is_there_twice_is_one_observation(tmp_path):
    deliveries.zipped(deliveries.safe(tmp_path / "in"))
    deliveries.safe(tmp_path / "in")
    deliveries.safe(tmp_path / "in", "0301")
    assert np.nanmax(composite(tmp_path, tmp_path / "in", bands="red,clear")[1]) == 1


@pytest.mark.parametrize("baseline", ["0301", "0510"])
def test_bands_copied_out_of_a_product_need_their_offset_unless_dark_ground_tells_it(tmp_path, baseline):
    loose = tmp_path / "loose"
    loose.mkdir()
    for file in deliveries.safe(tmp_path, baseline).rglob("T31*_?0m.jp2"):
        shutil.copy(file, loose)
    stated = ("--scale", 1e-4, "--offset", -0.1) if baseline == "0510" else ()
    if stated:
        composite(tmp_path, loose).refused("--scale", "--offset")
    assert_right(composite(tmp_path, loose, *stated))


def test_theias_snow_is_not_ground(tmp_path):
    root = deliveries.theia(tmp_path)
    write_raster(next(root.rglob("*_MG2_R1.tif")), (4 * deliveries.CROPS).astype(np.uint8))
    assert_right(composite(tmp_path, root), seen=SEEN & ~deliveries.CROPS)


def test_water_that_is_0_in_one_band_file_is_still_ground(tmp_path):
    folder = deliveries.band_files(tmp_path)
    next(folder.glob("*SCL*")).unlink()
    write_raster(next(folder.glob("*B08*")), np.zeros((96, 96), np.float32))
    assert (np.isnan(composite(tmp_path, folder)[1]) == deliveries.OUTSIDE).all()


@pytest.mark.parametrize(
    ("form", "lost", "words"),
    [
        ("safe", "*SCL*", "SCL"),
        ("landsat 8", "*QA_PIXEL*", "QA_PIXEL"),
        ("theia", "*CLM*", "CLM"),
        ("safe", "*B04*", "no band red"),
    ],
)
def test_an_incomplete_product_is_refused(tmp_path, form, lost, words):
    root = FORMS[form](tmp_path)
    for file in list(root.rglob(lost)):
        file.unlink()
    composite(tmp_path, root).refused(root.name, words)


@pytest.mark.parametrize("form", ["safe zipped", "landsat 7 tar", "landsat 8 tar.gz"])
def test_an_interrupted_download_is_named(tmp_path, form):
    archive = FORMS[form](tmp_path)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size * 2 // 3 + 7])
    composite(tmp_path, archive).refused(archive.name)


def test_level_1_products_are_named_as_such(tmp_path):
    for band in ("B04", "B08"):
        write_raster(
            tmp_path / f"S2A_MSIL1C.SAFE/GRANULE/L1C/IMG_DATA/T31TFK_20240617T103031_{band}.tif", deliveries.QA
        )
        write_raster(
            tmp_path / f"l1/LC08_L1TP_196029_20240617_20240706_02_T1_{band.replace('0', '')}.TIF", deliveries.QA
        )
    composite(tmp_path, tmp_path / "S2A_MSIL1C.SAFE").refused("Level-1C", "Level-2A")
    composite(tmp_path, tmp_path / "l1").refused("Level 2")


def test_a_backup_a_preview_and_hidden_twins_are_not_images(tmp_path):
    write_raster(tmp_path / "in/a.tif", deliveries.QA)
    write_raster(tmp_path / "in/old/b.tif", deliveries.QA)
    deliveries.zipped(tmp_path / "in/old")
    (tmp_path / "in/._a.tif").write_text("twin")
    (tmp_path / "in/preview.jpg").write_text("preview")
    assert [own.name for own in find_deliveries([str(tmp_path / "in")], Access(), subfolders=True)] == ["a"]
    assert [own.name for own in find_deliveries([str(tmp_path / "in/old.zip")], Access())] == ["b"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"empty holds no image.*\.SAFE"):
        find_deliveries([str(tmp_path / "in"), str(tmp_path / "empty")], Access())


def test_plots_called_b1_and_b2_are_not_bands(tmp_path):
    for number in (1, 2):
        values = np.full((2, 96, 96), number / 10, np.float32)
        write_raster(tmp_path / f"in/plot_B{number}.tif", values, west=600_000 + 960 * number, names=["red", "nir"])
    assert composite(tmp_path, tmp_path / "in", bands="red")[0, 0, ::96] == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("labels", "name", "metres", "expected"),
    [
        ("B2 B4 B8 B11", "export.tif", 10, "blue red nir swir16"),
        ("B2 B4 B5 B8", "S2_june.tif", 30, "blue red rededge1 nir"),
        ("B2 B4 B5 B8A", "export.tif", 30, "blue red rededge1 nir08"),
        ("B2 B4 B5 B8 B11", "LC08_196029.tif", 15, "blue red nir b8 b11"),
        ("B2 B4 B5", "Landsat 7.tif", 30, "green nir swir16"),
        ("B2 B4 B5", "export.tif", 30, "b2 b4 b5"),
        ("B02 B04 B05", "HLS.L30.T31TFK.tif", 30, "blue red nir"),
        ("SR_B4 SR_B5 SR_B6", "export.tif", 30, "red nir swir16"),
        ("SR_B3 SR_B4", "export.tif", 30, "sr_b3 sr_b4"),
        ("B1 B2 B3 B4", "S2_june.tif", 10, "b1 b2 b3 b4"),
        ("B2 B3 B4", "planet.tif", 3, "b2 b3 b4"),
    ],
)
def test_a_bands_number_has_a_meaning_only_if_the_instrument_is_known(labels, name, metres, expected):
    assert common_names(labels.split(), name, metres) == expected.split()


def test_an_export_in_degrees_is_composited_in_metres(tmp_path):
    values = np.full((2, 96, 96), 0.05, np.float32)
    write_raster(tmp_path / "a.tif", values, 5, 45, 10 / 111_320, "EPSG:4326", names=["B4", "B8"])
    assert np.nanmedian(composite(tmp_path, tmp_path / "a.tif", bands="red")) == pytest.approx(0.05)
    with rasterio.open(tmp_path / "out.tif") as written:
        assert (written.crs, written.res) == ("EPSG:2154", (10, 10))


def test_the_reported_safe_folder(shared, tmp_path):
    root = next((shared / "inputs/safe-folder").glob("*.SAFE"))
    assert composite(tmp_path, root, bands="red,nir,ndvi").mean((1, 2)) == pytest.approx([0.05, 0.35, 0.75], abs=1e-3)


def test_real_landsat_archives_equal_their_stac_items(shared, tmp_path):
    root = shared / "data/land-cover/landsat-c2-l2/LT05_L2SP_090084_19980308_20200909_02_T1"
    expected = composite(tmp_path, next(root.glob("*_stac.json")))
    archive = deliveries.tarred(shutil.copytree(root, tmp_path / root.name))
    assert np.isfinite(expected).any()
    assert np.array_equal(composite(tmp_path, archive), expected, equal_nan=True)
