import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import Image as Picture
from pyproj import CRS

from tests.earth.models.pictures import segment
from tests.earth.models.test_trees import BOXES, IMAGE, assert_all_found, detect, picture
from tests.earth.sources import deliveries
from tests.earth.sources.deliveries import CROPS, FORMS, REFLECTANCE, SEEN
from tests.helpers import invoke, produce, rows, write_raster

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("models")]
CLASSES = np.where(CROPS, 1, 2).astype(np.uint8)


def forest(home, name, image, labels):
    options = ("--image", image, "--labels", labels, "--name", name, "--architecture", "random-forest")
    invoke("train", "land-cover", *options, home=home).ok()


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    """A folder with the model `fields`, which learnt from reflectance."""
    home = tmp_path_factory.mktemp("fields")
    values = np.stack(list(REFLECTANCE.values())) + np.random.default_rng(0).normal(0, 0.005, (5, 96, 96))
    image = write_raster(home / "image.tif", values.astype(np.float32), names=list(REFLECTANCE))
    forest(home, "fields", image, write_raster(home / "labels.tif", CLASSES))
    return home


def maps_of(home, model, out, *arguments):
    written = invoke("segment", *arguments, "--model", model, "--out", out, home=home).ok().splitlines()
    return np.hstack([rasterio.open(path).read(1) for path in written])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_map_without_its_clouds(fields, tmp_path, form):
    named = FORMS[form](tmp_path / "downloads")
    assert (maps_of(fields, "fields", tmp_path / "maps", named) == CLASSES * SEEN).all()


def test_a_product_can_be_learnt_from(fields, tmp_path):
    forest(fields, "safe", FORMS["safe zipped"](tmp_path), fields / "labels.tif")
    assert (maps_of(fields, "safe", tmp_path / "maps", deliveries.theia(tmp_path)) == CLASSES * SEEN).all()


def test_a_model_that_knows_bands_by_their_numbers_and_values_as_counts_finds_them(fields, tmp_path):
    values = np.stack([deliveries.counts(band) for band in ("red", "nir")])
    coarse = write_raster(tmp_path / "a.tif", values, size=30, names=["B4", "B8"])
    forest(fields, "numbers", coarse, write_raster(tmp_path / "labels.tif", CLASSES * SEEN, size=30))
    named = shutil.copy(coarse, tmp_path / "S2.tif")
    assert (maps_of(fields, "numbers", tmp_path / "maps", named)[SEEN] == CLASSES[SEEN]).all()


def test_bands_and_scale_can_be_stated(fields, tmp_path):
    values = np.stack([deliveries.counts(band) for band in reversed(REFLECTANCE)])
    path = write_raster(tmp_path / "a.tif", values, names=list("abcde"))
    segment(fields, path, "fields").refused("--band-names")
    names = ("--band-names", ",".join(reversed(REFLECTANCE)))
    segment(fields, path, "fields", *names).refused("--scale")
    assert (segment(fields, path, "fields", *names, "--scale", 1e-4)[SEEN] == CLASSES[SEEN]).all()


def cut(tmp_path, name, cols, values=IMAGE, **options):
    return picture(tmp_path, values[..., cols], name, west=600_000 + 0.2 * cols.start, **options)


def test_a_tree_in_tiles_that_overlap_is_counted_once(folder, tmp_path):
    whole = len(detect(folder, picture(tmp_path)))
    tiles = [cut(tmp_path, "west.tif", slice(0, 397)), cut(tmp_path, "east.tif", slice(243, 640))]
    tiles.append(cut(tmp_path, "middle.tif", slice(200, 430)))
    tiles.append(shutil.copy(tiles[0], tmp_path / "west (1).tif"))
    trees = detect(folder, *tiles)
    assert_all_found(trees)
    assert len(trees) == pytest.approx(whole, abs=1)
    # A picture to be corrected shows all its trees.
    said = invoke("detect", *tiles[:2], "--model", "groves", "--out", tmp_path / "t.json", home=folder)
    counts = [len(task["predictions"][0]["result"]) for task in json.loads((tmp_path / "t.json").read_text())]
    representative_points = BOXES[:, [0, 2]].mean(axis=1)
    assert counts == pytest.approx([(representative_points < 397).sum(), (representative_points > 243).sum()], rel=0.04)
    assert "counted once" in said.err


def test_flights_that_overlap_at_another_resolution_and_a_little_apart_count_a_tree_once(folder, tmp_path):
    finer = IMAGE.repeat(2, 1).repeat(2, 2)[..., 500:]
    east = picture(tmp_path, finer, "east.tif", size=0.1, west=600_050, north=5_000_001.5)
    trees = detect(folder, cut(tmp_path, "west.tif", slice(0, 400)), east)
    assert len(trees) == pytest.approx(len(BOXES), rel=0.03)


def test_parcels_cut_out_of_one_picture_keep_their_own_trees(folder, tmp_path):
    above = np.less(*np.indices(IMAGE.shape[1:]))
    upper = cut(tmp_path, "upper.tif", slice(0, 640), IMAGE * above)
    trees = detect(folder, upper, cut(tmp_path, "lower.tif", slice(0, 500), IMAGE * ~above))
    places = trees.centroid
    beyond = (places.x - 600_000) - (5_000_000 - places.y)
    assert set(trees["image"][beyond > 1]) == {"upper.tif"}
    assert set(trees["image"][beyond < -1]) == {"lower.tif"}
    x, y = ((BOXES[:, :2] + BOXES[:, 2:]) / 2).T
    assert len(trees) == pytest.approx(((y < x) | (x < 500)).sum(), rel=0.04)


def test_two_dates_of_one_place_each_keep_their_trees(folder, tmp_path):
    trees = detect(folder, picture(tmp_path, name="before.tif"), picture(tmp_path, IMAGE + 1, "after.tif"))
    for _, own in trees.groupby("image"):
        assert_all_found(own)
    assert trees["image"].nunique() == 2


def with_world_file(path, image, size=0.2):
    image.save(path)
    lines = (size, 0, 0, -size, 600_000 + size / 2, 5_000_000 - size / 2)
    path.with_suffix(f".{path.suffix[1]}{path.suffix[-1]}w").write_text("\n".join(map(str, lines)))
    return path


def test_a_world_file_places_a_picture_and_gives_its_resolution(folder, tmp_path):
    finer = Picture.fromarray(IMAGE.repeat(2, 1).repeat(2, 2).transpose(1, 2, 0))
    path = with_world_file(tmp_path / "a.jpg", finer, 0.1)
    said = invoke("detect", path, "--model", "groves", "--out", tmp_path / "t.gpkg", home=folder)
    assert "world file" in said.err
    assert_all_found(gpd.read_file(tmp_path / "t.gpkg"))
    assert detect(folder, path, "--crs", "EPSG:32631").crs == "EPSG:32631"
    path.with_suffix(".prj").write_text(CRS(32631).to_wkt("WKT1_ESRI"))
    assert detect(folder, path).crs == "EPSG:32631"


def test_detections_on_a_world_file_come_back_as_annotations(folder, tmp_path):
    (tmp_path / "photos").mkdir()
    path = with_world_file(tmp_path / "photos/a.png", Picture.fromarray(IMAGE.transpose(1, 2, 0)))
    detect(folder, path)
    files = ("--images", path.parent, "--annotations", path.with_name("trees.gpkg"))
    said = invoke("train", "trees", *files, "--name", "world", "--from", "groves", "--steps", 2, home=folder)
    assert float(said.ok().rpartition("f1 ")[2][:5]) > 0.9


def test_a_colour_table_gives_colours_everywhere(folder, tmp_path):
    (tmp_path / "in").mkdir()
    indexed = Picture.fromarray(IMAGE.transpose(1, 2, 0)).quantize(200)
    path = with_world_file(tmp_path / "in/a.png", indexed)
    assert_all_found(detect(folder, path))
    out = tmp_path / "mosaic.tif"
    invoke("composite", path.parent, "--bands", "red,green,blue", "--crs", "EPSG:32631", "--out", out).ok()
    assert np.array_equal(rasterio.open(out).read().transpose(1, 2, 0), indexed.convert("RGB"))


def test_trees_are_found_in_one_file_a_band(folder, tmp_path):
    for band, values in zip(("Red", "Green", "Blue"), IMAGE, strict=True):
        picture(tmp_path / "flight", (values / 255).astype(np.float32), f"result_{band}.tif")
    trees = detect(folder, tmp_path / "flight")
    assert_all_found(trees)
    assert set(trees["image"]) == {"result"}


def test_the_reported_border_of_zeros(shared, tmp_path):
    case = shutil.copytree(shared / "inputs/zero-border", tmp_path / "case", copy_function=shutil.copyfile)
    forest(tmp_path, "border", case / "train.tif", case / "labels.tif")
    assert segment(tmp_path, case / "clipped_2024-06-15.tif", "border").mask.sum() == 4192
    hectares = rows(produce(case / "workspace", "land_use", "2024-06").table()).set_index("label_en")["value"]
    assert hectares[["Water", "Not shown by the imagery"]].tolist() == pytest.approx([10.1, 8.6], abs=0.1)


@pytest.mark.parametrize("name", ["odm_orthophoto.tif", "odm_uint16.tif"])
def test_the_reported_drone_mosaics(shared, tmp_path, name):
    case = shared / "inputs/multispectral-alpha"
    forest(tmp_path, "drone", case / name, case / "labels.tif")
    assert segment(tmp_path, shutil.copyfile(case / name, tmp_path / name), "drone").mask.sum() == 861


def test_the_reported_band_names_tiles_and_world_file(shared, home, tmp_path):
    names = sorted((shared / "inputs/gee-band-names").glob("[Ss]*.tif"))
    first, second = np.hsplit(maps_of(home, "land-cover", tmp_path / "maps", *names), 2)
    assert (first == second).all()

    def trees(path):
        invoke("detect", shared / "inputs" / path, "--model", "trees", "--out", tmp_path / "t.gpkg", home=home).ok()
        return gpd.read_file(tmp_path / "t.gpkg")

    assert len(trees("overlapping-tiles/tiles")) == pytest.approx(len(trees("overlapping-tiles/whole.tif")), rel=0.02)
    assert pd.Series(trees("world-file/ortho.tif").centroid.x).between(855_220, 855_300).all()
