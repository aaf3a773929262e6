"""Annotations as tools export them."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.trees.annotations import read_annotations

WIDTH, HEIGHT = 400, 200
BOX = GeoBox((HEIGHT, WIDTH), Affine(0.2, 0, 600_000, 0, -0.2, 5_000_000), "EPSG:32631")


def csv(folder, boxes, labels):
    table = pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"]).assign(
        image_path="C:\\photos\\a.tif", label=labels
    )
    table.to_csv(folder / "a.csv", index=False, sep=";", decimal=",")
    return folder / "a.csv"


def voc(folder, boxes, labels):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for (a, b, c, d), label in zip(boxes, labels, strict=True)
    )
    (folder / "a.xml").write_text(f"<annotation><filename>a.tif</filename>{objects}</annotation>")
    return folder


def coco(folder, boxes, labels):
    record = {
        "images": [{"id": 7, "file_name": "a.tif", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 3, "name": "olive"}, {"id": 0, "name": "unused"}, {"id": 9, "name": "fig"}],
        "annotations": [
            {"image_id": 7, "category_id": 3 if label == "olive" else 9, "bbox": [a, b, c - a, d - b]}
            for (a, b, c, d), label in zip(boxes.tolist(), labels, strict=True)
        ],
    }
    (folder / "a.json").write_text(json.dumps(record))
    return folder / "a.json"


def yolo(folder, boxes, labels):
    shares = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / ((WIDTH, HEIGHT) * 2)
    (folder / "labels").mkdir()
    np.savetxt(folder / "labels/a.txt", np.column_stack([np.array(labels) == "fig", shares]), ["%d", *["%.8f"] * 4])
    (folder / "data.yaml").write_text("names: [olive, fig]")
    return folder / "data.yaml"


def studio(folder, boxes, labels):
    regions = [
        {
            "type": "rectanglelabels",
            "value": {"x": a, "y": b, "width": c - a, "height": d - b, "rectanglelabels": [name]},
        }
        for (a, b, c, d), name in zip((100 * boxes / ((WIDTH, HEIGHT) * 2)).tolist(), labels, strict=True)
    ]
    task = {"data": {"image": "/data/upload/1/0a1b2c3d-a.tif"}, "annotations": [{"result": regions}]}
    (folder / "a.json").write_text(json.dumps([task]))
    return folder / "a.json"


def vector(folder, boxes, labels):
    shapes = shapely.box(*BOX.affine @ tuple(boxes[:, :2].T), *BOX.affine @ tuple(boxes[:, 2:].T))
    gpd.GeoDataFrame({"Label": labels}, geometry=shapes, crs="EPSG:32631").to_crs("EPSG:4326").to_file(
        folder / "a.gpkg"
    )
    return folder / "a.gpkg"


@pytest.mark.parametrize("export", [csv, voc, coco, yolo, studio, vector])
@given(seed=st.integers(0, 7))
def test_every_format_gives_the_same_trees(tmp_path_factory, export, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, (WIDTH - 40, HEIGHT - 40), (seed + 2, 2)).round(1)
    boxes = np.hstack([corners, corners + rng.integers(5, 40, corners.shape)]).round(1)
    labels = ["fig", "olive", *rng.choice(["fig", "olive"], seed).tolist()]
    trees = read_annotations(export(tmp_path_factory.mktemp("export"), boxes, labels))
    found = trees.on(next(iter(trees.files(["a.tif"])), ""), BOX)
    assert set(trees.files(["a.tif", "b.tif"]).values()) <= {"a.tif"}
    assert found[:, :4] == pytest.approx(boxes, abs=0.01)
    assert [trees.labels[int(number)] for number in found[:, 4]] == labels


@pytest.mark.parametrize(
    ("annotations", "images", "count", "classes"),
    [
        ("formats/pascal-voc/SOAP_061.xml", "formats/pascal-voc/*.png", 37, 2),
        ("formats/deepforest-csv", "formats/deepforest-csv/*.tif", 7, 1),
        ("formats/coco/coco_sample_file.json", "formats/coco/*.tif", 6, 1),
        ("formats/shapefile/australia.shp", "formats/shapefile/*.tif", 1, 1),
        ("formats/yolo-boxes", "formats/yolo-boxes/images/*.jpg", None, 1),
        ("puglia-olive-20cm/yolo-seg-original", "puglia-olive-20cm/images/169.tif", None, 1),
        ("oil-palm-coco/_annotations.coco.json", "oil-palm-coco/*.jpg", 4952, 1),
        ("naip-urban-60cm/json", "naip-urban-60cm/images/chico_2018_8.tif", None, 1),
        ("naip-urban-60cm/csv", "naip-urban-60cm/images/*.tif", 1493, 1),
        ("tonga-coconut-28cm/trees.geojson", "tonga-coconut-28cm/*.tif", 9010, None),
    ],
)
def test_real_exports_are_read_whole_and_fall_on_their_images(shared, annotations, images, count, classes):
    trees = read_annotations(shared / "data/trees" / annotations)
    paths = {path.name: path for path in (shared / "data/trees").glob(images)}
    total = 0
    with Reader() as reader:
        for key, name in (trees.files(paths) or {name: name for name in paths}).items():
            if name is None:
                continue
            box = Image.open(str(paths[name]), reader, allow_no_crs=True).box
            found = trees.on(key, box)
            total += len(found)
            assert ((found[:, :4] > -20) & (found[:, :4] < np.array([box.width, box.height] * 2) + 20)).all()
    assert total == count or (count is None and total > 10)
    assert classes in (None, len(trees.labels))


def test_label_studios_own_exports_are_read(shared):
    # The first image was annotated twice, and counts once.
    for name, count in (("data.json", 4), ("data_polygons.json", 1)):
        boxes = read_annotations(shared / "data/trees/formats/label-studio" / name).boxes.dropna()
        assert len(boxes) == count
        assert (boxes["xmin"] < boxes["xmax"]).all()


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "image_path,xmin,ymin,xmax,ymax\na.tif,1,2,three,4", "three"),
        ("a.csv", "image_path,xmin,ymin,xmax,ymax\na.tif,600000,5000000,600004,5000004", "outside"),
        ("a.xml", "<annotation><object>", "a.xml"),
        ("a.json", '{"images": [], "annotations": [{"image_id": 1}]}', "a.json"),
        ("a.txt", "0 0.5 0.5 oops 0.1", "a.txt"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        read_annotations(tmp_path / name).on("a.tif", BOX)
