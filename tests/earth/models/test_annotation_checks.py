"""Annotations are checked against their picture, and a training says what it read."""

import json

import numpy as np
import pytest
from PIL import Image as Photograph
from PIL import ImageOps

from eo_stats.core.errors import InputError
from eo_stats.earth.models.trees.annotations import read_annotations
from eo_stats.earth.models.trees.train_files import train_tree_files
from eo_stats.ml.hyperparameters import Hyperparameters
from tests.earth.models.pictures import QUICK
from tests.helpers import invoke

BOX = (4, 8, 20, 16)


@pytest.fixture
def read(monkeypatch, caplog):
    """Return the parcels that a training would learn from, and what it says first."""
    caplog.set_level("INFO", "eo_stats")
    monkeypatch.setattr("eo_stats.earth.models.trees.train_files.train_trees", lambda _registry, _name, data, *_: data)
    monkeypatch.setattr("eo_stats.earth.models.trees.dataset.TreeData", lambda parcels, *_: parcels)
    return lambda images, path: (
        train_tree_files(None, "", images, read_annotations(path), Hyperparameters()),
        caplog.text,
    )


def brightness(parcel):
    """Of the red band, at the centre of each tree."""
    cols, rows = ((parcel.trees[:, :2] + parcel.trees[:, 2:4]) / 2).astype(int).T
    return parcel.region.values[0, rows, cols]


def photograph(path, orientation=1, size=(64, 48)):
    """Save a picture that a viewer shows with a dark crown in `BOX`."""
    shown = Photograph.new("RGB", size, "white")
    shown.paste("black", BOX)
    shown.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # the inverse
    exif = Photograph.Exif()
    exif[0x0112] = orientation
    ImageOps.exif_transpose(shown).save(path, exif=exif)
    assert ImageOps.exif_transpose(Photograph.open(path)).getpixel((12, 12))[0] < 50


def labelme(path, shapes=None, image="a.jpg", size=(64, 48)):
    shapes = shapes or [{"label": "olive", "shape_type": "rectangle", "points": [BOX[2:], BOX[:2]]}]
    path.write_text(json.dumps({"shapes": shapes, "imagePath": image, "imageWidth": size[0], "imageHeight": size[1]}))
    return path


def coco(path, trees, names=("a.jpg",), size=(64, 48)):
    images = [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)]
    trees = [{"image_id": 0, "category_id": 1} | tree for tree in trees]
    path.write_text(json.dumps({"images": images, "annotations": trees}))
    return path


@pytest.mark.parametrize(
    ("case", "annotations", "counts"),
    [
        ("cvat-iscrowd", "mixed.json", [48]),
        ("cvat-iscrowd", "all_brushed.json", [48]),
        ("exif-rotation", "studio.json", [20]),
        ("voc-renamed", "labels", [24, 24]),
        ("rotated-grid-crowns", "crowns.geojson", [48]),
        ("labelme-json", "photos", [48]),
    ],
)
def test_reported_exports_put_every_box_on_a_crown(shared, read, case, annotations, counts):
    parcels, said = read(shared / "inputs" / case / "photos", shared / "inputs" / case / annotations)
    assert [len(parcel.trees) for parcel in parcels] == counts
    assert f"with {sum(counts)} trees" in said
    for parcel in parcels:
        assert parcel.trees[:, 2:4] - parcel.trees[:, :2] == pytest.approx(18, abs=0.2)
        assert (brightness(parcel) < np.median(parcel.region.values[0]) / 2).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_drawn_on_a_turned_photograph_fall_on_their_crown(tmp_path, read, orientation):
    photograph(tmp_path / "a.jpg", orientation)
    (tmp_path / "a.txt").write_text(f"0 {12 / 64} {12 / 48} {16 / 64} {8 / 48}")
    for path in (labelme(tmp_path / "a.json"), tmp_path / "a.txt"):
        (parcel,), _ = read(tmp_path, path)
        rows, cols = np.nonzero(parcel.region.values[0] < 128)
        assert parcel.trees[0, :4] == pytest.approx([cols.min(), rows.min(), cols.max() + 1, rows.max() + 1])


def test_the_stated_size_tells_how_a_photograph_was_shown_and_doubt_is_refused(tmp_path, read):
    photograph(tmp_path / "a.jpg", 6)
    (parcel,), _ = read(tmp_path, coco(tmp_path / "a.json", [{"bbox": [8, 44, 8, 16]}], size=(48, 64)))
    assert brightness(parcel) < 50
    photograph(tmp_path / "a.jpg", 3)
    with pytest.raises(InputError, match="EXIF orientation 3"):
        read(tmp_path, coco(tmp_path / "a.json", [{"bbox": [4, 8, 16, 8]}]))


def test_annotations_of_another_size_or_of_two_pictures_of_one_name_are_refused(tmp_path, read):
    photograph(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="drawn on 32 x 24 pixels, but its picture has 64 x 48"):
        read(tmp_path, labelme(tmp_path / "a.json", size=(32, 24)))
    with pytest.raises(InputError, match=r"a\.jpg is annotated more than once"):
        read(tmp_path, coco(tmp_path / "a.json", [{"bbox": [4, 8, 16, 8]}], ["north/a.jpg", "south/a.jpg"]))
    labelme(tmp_path / "a.json")
    labelme(tmp_path / "a copy.json")
    with pytest.raises(InputError, match=r"more than once: by .*a copy\.json"):
        read(tmp_path, tmp_path)


def test_a_true_crowd_is_neither_a_tree_nor_empty_land(tmp_path, read):
    photograph(tmp_path / "a.jpg")
    crowd = {"bbox": [10, 0, 40, 40], "iscrowd": 1, "segmentation": {"counts": [], "size": [48, 64]}}
    (parcel,), said = read(tmp_path, coco(tmp_path / "a.json", [{"bbox": [4, 8, 16, 8]}, crowd]))
    assert (len(parcel.trees), np.isnan(parcel.region.values[0]).sum()) == (1, 40 * 40 - 10 * 8)
    assert "marked iscrowd, with the ground under them: 1" in said


def test_labelmes_shapes_are_trees_and_the_command_says_what_it_left_out(tmp_path):
    for name in "ab":
        photograph(tmp_path / f"{name}.jpg")
    shapes = [
        {"label": "fig", "shape_type": "circle", "points": [[30, 30], [33, 34]]},
        {"label": "fig", "shape_type": "circle", "points": [[30, 30], [33, 34]]},
        {"label": "olive", "shape_type": "polygon", "points": [[4, 8], [9, 8], [9, 12]], "group_id": 0},
        {"label": "olive", "shape_type": "polygon", "points": [[12, 9], [20, 9], [20, 16]], "group_id": 0},
        {"label": "hedge", "shape_type": "line", "points": [[0, 0], [9, 9]]},
    ]
    boxes = read_annotations(labelme(tmp_path / "a.json", shapes)).boxes.dropna()
    assert boxes[["xmin", "ymin", "xmax", "ymax"]].to_numpy().tolist()[1:] == [[25, 25, 35, 35], list(BOX)]
    result = invoke(
        "train", "trees", "--images", tmp_path, "--annotations", tmp_path, "--name", "t", *QUICK, 1, home=tmp_path
    )
    result.ok()
    for words in ("1 image, with 2 trees", "fig: 1", "outline no tree: 1", "(b.jpg): 1", "another tree: 1"):
        assert words in result.err


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.xml", "<annotations><image/></annotations>", "CVAT's XML"),
        ("a.json", '{"a.jpg123": {"regions": []}}', "another tool"),
        ("a.json", '[{"image": "a.jpg", "annotations": []}]', "another tool"),
        ("a.mat", "MATLAB 5.0", "MATLAB"),
    ],
)
def test_annotations_of_another_format_are_named_as_such(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=f"{words}.*not read.*Pascal VOC, COCO.*labelme"):
            read_annotations(path)
