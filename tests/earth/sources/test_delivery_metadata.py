"""Metadata as users save it gives the right result, or a message that names the cause."""

import cv2
import numpy as np
import pytest
import rasterio

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.sources.items import scene_of
from tests.earth.sources import deliveries
from tests.earth.sources.test_deliveries import assert_right, composite
from tests.helpers import write_raster

WORLD_FILE = "0.5\n0\n0\n-0.5\n850000.25\n6420000.75\n"


def with_world_file(folder, text):
    cv2.imwrite(str(folder / "plot.png"), np.full((8, 8, 3), 90, np.uint8))
    (folder / "plot.pgw").write_bytes(text.encode())
    return folder / "plot.png"


@pytest.mark.parametrize(("old", "new"), [(".", ","), ("\n", " \r\n\r\n"), ("850000.25", "8,5000025E+05")])
def test_a_world_file_may_have_decimal_commas_and_windows_line_ends(tmp_path, old, new):
    composite(tmp_path, with_world_file(tmp_path, WORLD_FILE.replace(old, new)), "--crs", "EPSG:2154", bands="red")
    with rasterio.open(tmp_path / "out.tif") as written:
        assert written.bounds == (850_000, 6_419_997, 850_004, 6_420_001)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WORLD_FILE.replace("850000.25", "850 000,25"), "line 5"),
        (WORLD_FILE.replace("850000.25", "850,000.25"), "line 5"),
        (WORLD_FILE.replace("850000.25", '"850000,25"'), "line 5"),
        ("\ufeff" + WORLD_FILE, "BOM"),
        ("", "0 of its 6 lines"),
    ],
)
def test_a_world_file_that_would_be_misread_or_ignored_is_refused(tmp_path, text, cause):
    image = with_world_file(tmp_path, text)
    composite(tmp_path, image, "--crs", "EPSG:2154", bands="red").refused("plot.pgw", cause)
    with Reader() as reader, pytest.raises(InputError, match=cause):
        Image.open(str(image), reader, allow_no_crs=True)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_theia_product_keeps_its_masks_in_either_letter_case(tmp_path, case):
    deliveries.theia(tmp_path / "in")
    for path in sorted((tmp_path / "in").rglob("*"), reverse=True):
        path.rename(path.with_name(case(path.name)))
    assert_right(composite(tmp_path, tmp_path / "in"))


def test_the_metadata_of_a_safe_folder_is_found_in_either_letter_case(tmp_path):
    root = deliveries.safe(tmp_path, name="june")
    (root / "MTD_MSIL2A.xml").rename(root / "MTD_MSIL2A.XML")
    assert_right(composite(tmp_path, root))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (">10000<", ">10.000<", "no single scale"),
        (">10000<", ">inf<", "BOA_QUANTIFICATION_VALUE"),
        ("<n1:", '<?xml version="1.0" encoding="ANSI"?><n1:', "unknown encoding"),
    ],
)
def test_metadata_that_gives_no_usable_scale_is_refused(tmp_path, old, new, cause):
    metadata = deliveries.safe(tmp_path) / "MTD_MSIL2A.xml"
    metadata.write_text(metadata.read_text().replace(old, new))
    composite(tmp_path, metadata).refused(cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--scale 0.0001 --offset -1000", "-0.1"),
        ("--scale 0.0001 --offset nan", "--offset"),
        ("--scale 10000 --nodata 0", "--scale"),
    ],
)
def test_a_scale_or_an_offset_in_digital_numbers_is_refused(tmp_path, options, cause):
    image = write_raster(tmp_path / "june.tif", deliveries.counts("red", offset=-0.1), names=["red"])
    composite(tmp_path, image, *options.split(), bands="red").refused(cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"geometry": {"type": "Point", "coordinates": [4, None]}}, "GeoJSON"),
        ({"geometry": {"type": "Point", "coordinates": [4, float("inf")]}}, "GeoJSON"),
        ({"properties": {"datetime": 20240617}}, "datetime"),
        ({"assets": {"red": {"HREF": "red.tif"}, "scl": {}}}, "href"),
    ],
)
def test_a_fault_in_a_stac_item_is_named(change, cause):
    item = {
        "id": "S2A_MSIL2A_20240617T103031_N0510_R108",
        "geometry": {"type": "Point", "coordinates": [4, 45]},
        "properties": {"datetime": "2024-06-17T10:30:00Z"},
        "assets": {"red": {"href": "red.tif"}, "scl": {"href": "scl.tif"}},
    }
    with pytest.raises(InputError, match=cause):
        scene_of(item | change, "http://127.0.0.1/item.json", "", ["red"])


def test_a_decimal_comma_in_an_aux_file_is_refused(tmp_path):
    image = write_raster(tmp_path / "june.tif", deliveries.counts("red", offset=-0.1), names=["red"])
    aux = '<PAMDataset><PAMRasterBand band="1"><Offset>{}</Offset><Scale>1e-4</Scale></PAMRasterBand></PAMDataset>'
    (tmp_path / "june.tif.aux.xml").write_text(aux.format("-0.1"))
    assert composite(tmp_path, image, bands="red")[0, 48, 0] == pytest.approx(0.05)
    (tmp_path / "june.tif.aux.xml").write_text(aux.format("-0,1"))
    composite(tmp_path, image, bands="red").refused("june.tif.aux.xml", "'-0,1' for Offset")
