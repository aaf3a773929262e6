"""Rasters of labels in any format, as codes or as colours, and what a training says of them."""

import numpy as np
import pytest
import rasterio
from PIL import Image as Picture

from tests.earth.models.pictures import fields
from tests.helpers import invoke, write_raster

pytestmark = pytest.mark.slow
COLOURS = {11: (200, 0, 0), 31: (200, 140, 30), 311: (0, 0, 255)}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


def train(home, image, labels, *options):
    arguments = ("--image", image, "--labels", labels, "--name", "m", "--architecture", "random-forest", *options)
    return invoke("train", "land-cover", *arguments, home=home)


def mapped(home, image, out):
    invoke("segment", image, "--model", "m", "--out", out, home=home).ok()
    with rasterio.open(out / image.name) as classes:
        return classes.read(1, masked=True)


def same_partition(one, other):
    pairs = np.unique(np.stack([one.ravel(), other.ravel()]), axis=1)
    return pairs.shape[1] == len(np.unique(one)) == len(np.unique(other))


def painted(labels):
    return np.array([COLOURS.get(value, (0, 0, 0)) for value in range(312)], np.uint8)[labels]


@pytest.mark.parametrize(
    ("case", "labels", "truth"),
    [
        ("img-labels", "labels.img", "labels.tif"),
        ("img-labels", "labels.vrt", "labels.tif"),
        ("rgb-colour-labels", "labels_map_colours.tif", "truth.tif"),
        ("rgb-colour-labels", "labels_rgb.tif", "truth.tif"),
        ("mask-0-255", "mask.tif", "mask.tif"),
    ],
)
def test_reported_rasters_give_all_their_classes(shared, registry, tmp_path, case, labels, truth):
    folder = shared / "inputs" / case
    train(registry, folder / "image.tif", folder / labels).ok()
    classes = mapped(registry, folder / "image.tif", tmp_path)
    with rasterio.open(folder / truth) as true:
        assert not np.ma.is_masked(classes)
        assert same_partition(classes.data, true.read(1))


def test_zeros_that_are_left_out_are_counted_and_can_be_kept(shared, registry, tmp_path):
    image, labels = (shared / "inputs/class-0-labels" / name for name in ("image.tif", "labels.tif"))
    assert "2,016 (21.9%) pixels of 0, which is taken as unlabelled" in train(registry, image, labels).err
    (tmp_path / "own.csv").write_text("code,label\n0,Water\n1,Trees\n2,Grass\n3,Crops\n")
    assert "0 Water: 2,016" in train(registry, image, labels, "--nomenclature", tmp_path / "own.csv").err
    assert (mapped(registry, image, tmp_path / "maps").filled(9) == 0).sum() == 2016


def test_a_painted_png_lies_on_its_image_and_takes_its_classes_from_their_colours(registry, tmp_path):
    values, labels = fields(0)
    image = write_raster(tmp_path / "a.tif", values)
    sparse = np.where(np.arange(160)[:, None] < 40, 0, labels)
    Picture.fromarray(painted(sparse)).save(tmp_path / "a.png")
    rows = [f"{code},class {code},#{bytes(colour).hex().upper()}\n" for code, colour in COLOURS.items()]
    (tmp_path / "own.csv").write_text("code,label,colour\n" + "".join(rows))
    said = train(registry, image, tmp_path / "a.png", "--nomenclature", tmp_path / "own.csv").err
    assert "6,400 (25.0%) pixels of black" in said
    assert f"31 class 31: {(sparse == 31).sum():,}" in said
    assert (mapped(registry, image, tmp_path / "maps") == labels).all()
    (tmp_path / "own.csv").write_text("code,label,colour\n" + "".join(rows[1:]))
    train(registry, image, tmp_path / "a.png", "--nomenclature", tmp_path / "own.csv").refused("a.png", "#c80000")
    Picture.fromarray(painted(sparse[:80])).save(tmp_path / "a.png")
    train(registry, image, tmp_path / "a.png").refused("160 x 80", "160 x 160")


def test_one_class_on_each_of_two_images_is_not_a_mask(registry, tmp_path):
    values, labels = fields(0)
    image = write_raster(tmp_path / "a.tif", values)
    first, second = (write_raster(tmp_path / f"{code}.img", labels * (labels == code)) for code in (11, 31))
    said = train(registry, image, first, "--image", image, "--labels", second).err
    assert "class 11" in said
    assert "class 31" in said
    assert "class 0" not in said


def test_what_holds_no_classes_is_refused_for_what_it_is(registry, tmp_path):
    values, labels = fields(0)
    image = write_raster(tmp_path / "a.tif", values)
    train(registry, image, write_raster(tmp_path / "two.tif", [labels, labels])).refused("2 bands")
    years = write_raster(tmp_path / "years.tif", np.ones((3, 160, 160), np.uint8), names=["2021", "2022", "2023"])
    train(registry, image, years).refused("3 bands", "2021")
    Picture.fromarray(painted(labels)).save(tmp_path / "a.jpg")
    train(registry, image, tmp_path / "a.jpg").refused("colours", "JPEG")
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY")
    train(registry, image, tmp_path / "a.npy").refused("not read as labels", "GeoTIFF", "GeoPackage")
