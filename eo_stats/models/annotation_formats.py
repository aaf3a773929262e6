"""The files of boxes that annotation tools export, each read into one table.

A table has the columns `image`, `label` and `SIDES`. An image without trees has one row whose sides are NaN, and
a point is a box without width. `relative` is true where the sides are shares of the image, rather than pixels.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import yaml

from eo_stats.core.errors import InputError, listing
from eo_stats.core.limits import ANNOTATION_BYTES
from eo_stats.core.tables import MissingColumnsError, read_table
from eo_stats.core.text_files import read_text, require_file

SIDES = ["xmin", "ymin", "xmax", "ymax"]
DEFAULT_LABEL = "Tree"
TABLES = (".csv", ".xlsx", ".tsv")
YOLO_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NONE = (np.nan,) * 4
_MALFORMED = (
    ElementTree.ParseError,
    yaml.YAMLError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)

Row = tuple[Any, ...]


def read_boxes(path: Path) -> pd.DataFrame | None:
    """Return the boxes of a file, or None if it is not one of these formats."""
    suffix = path.suffix.lower()
    if suffix in TABLES:
        return _table(path)
    try:
        if suffix == ".xml":
            return _frame(path, _pascal_voc(path), relative=False)
        if suffix == ".txt":
            return _frame(path, _yolo(path), relative=True)
        record = json.loads(read_text(path, ANNOTATION_BYTES[".json"])) if suffix == ".json" else {}
        if isinstance(record, list):
            return _frame(path, _label_studio(path, record), relative=True)
        return _frame(path, _coco(record), relative=False) if "images" in record else None
    except _MALFORMED as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} could not be read as annotations: {fault}. Export it again.") from None


def file_name(text: str) -> str:
    """Return the last part of a path, from any system."""
    return PureWindowsPath(text).name


def _file_names(texts: pd.Series) -> pd.Series:
    return texts.map({text: file_name(text) for text in texts.unique()})


def _frame(path: Path, rows: Iterator[Row], *, relative: bool) -> pd.DataFrame:
    boxes = pd.DataFrame(rows, columns=["image", "label", *SIDES]).astype(dict.fromkeys(SIDES, float))
    wrong = (boxes["xmax"] < boxes["xmin"]) | (boxes["ymax"] < boxes["ymin"]) | np.isinf(boxes[SIDES]).any(axis=1)
    wrong |= boxes[SIDES].isna().any(axis=1) & boxes[SIDES].notna().any(axis=1)
    if wrong.any():
        box = boxes[wrong].iloc[0]
        raise InputError(
            f"{path}: the box {listing(box[SIDES])} of {box['image']} lacks a side, or ends before it starts. "
            "Correct it."
        )
    return boxes.assign(relative=relative)


def _around(points: Any) -> Row:
    corners = np.asarray(points, float).reshape(-1, 2)
    return (*corners.min(0), *corners.max(0))


def _table(path: Path) -> pd.DataFrame:
    """DeepForest's boxes, or points in `x` and `y`. Without `image_path`, the file is named after its image."""
    aliases = {"image": "image_path", "filename": "image_path", "class": "label"}
    try:
        table, columns = read_table(path, SIDES, aliases), SIDES
    except MissingColumnsError as error:
        try:
            table, columns = read_table(path, ["x", "y"], aliases), ["x", "y"] * 2
        except MissingColumnsError:
            raise error from None
    pairs = zip(SIDES, columns, strict=True)
    boxes = pd.DataFrame({side: table.numbers(column, signed=True, optional=True) for side, column in pairs})
    if columns == SIDES:
        # DeepForest marks an image without trees by a box of zeros.
        boxes[(boxes == 0).all(axis=1)] = np.nan
    wrong = (boxes["xmax"] < boxes["xmin"]) | (boxes["ymax"] < boxes["ymin"])
    wrong |= boxes.isna().any(axis=1) & boxes.notna().any(axis=1)
    if wrong.any():
        raise table.refuse(wrong.idxmax(), "the box lacks a side, or its maximum is below its minimum. Correct it.")
    if 0 < boxes.max(axis=None) <= 1:
        raise table.refuse(boxes["xmax"].idxmax(), "no coordinate is above 1. Give pixels, not shares of the image.")
    boxes["image"] = _file_names(table.texts("image_path")) if table.has("image_path") else path.name
    labelled = table.has("label") and not table.empty("label")[boxes["xmin"].notna()].all()
    if labelled:
        table.cells.loc[boxes["xmin"].isna(), "label"] = DEFAULT_LABEL
    return boxes.assign(label=table.names("label") if labelled else DEFAULT_LABEL, relative=False)


def _pascal_voc(path: Path) -> Iterator[Row]:
    require_file(path, ANNOTATION_BYTES[".xml"])
    root: Any = ElementTree.parse(path).getroot()
    if root.tag != "annotation":
        raise ValueError(f"it starts with <{root.tag}>, and Pascal VOC with <annotation>")
    image = file_name((root.findtext("filename") or "").strip() or path.name)
    yield image, DEFAULT_LABEL, *_NONE
    for tree in root.findall("object"):
        sides = {side.tag: side.text for side in tree.findall("bndbox/*")}
        yield image, (tree.findtext("name") or "").strip() or DEFAULT_LABEL, *(float(sides[side]) for side in SIDES)


def _coco(record: dict[str, Any]) -> Iterator[Row]:
    images = {image["id"]: file_name(image["file_name"]) for image in record["images"]}
    names = {
        category["id"]: str(category["name"] or "").strip() or DEFAULT_LABEL
        for category in record.get("categories", [])
    }
    yield from ((image, DEFAULT_LABEL, *_NONE) for image in images.values())
    for tree in record["annotations"]:
        if tree["image_id"] not in images:
            raise ValueError(f"an annotation names the image {tree['image_id']}, which is not listed")
        if int(tree.get("iscrowd") or 0):  # many trees under one outline
            continue
        if tree.get("bbox"):
            left, top, width, height = map(float, tree["bbox"])
            sides: Row = (left, top, left + width, top + height)
        else:
            sides = _around(np.concatenate(tree["segmentation"]))
        yield images[tree["image_id"]], names.get(tree["category_id"], str(tree["category_id"])), *sides


def _yolo(path: Path) -> Iterator[Row]:
    """A line is a class, then a box's centre and size (and maybe a score), or an outline's points."""
    names = _yolo_names(path.parent)
    yield path.name, DEFAULT_LABEL, *_NONE
    for number, line in enumerate(read_text(path, ANNOTATION_BYTES[".txt"]).splitlines(), 1):
        if not line.strip():
            continue
        label, *values = map(float, line.split())
        if len(values) < 4 or label % 1 or not all(-0.5 <= value <= 1.5 for value in values):
            raise ValueError(f"line {number} is not a class number followed by shares of the image, from 0 to 1")
        x, y, width, height = values[:4]
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        sides = box if len(values) < 6 else _around(values[: len(values) // 2 * 2])
        yield path.name, names.get(int(label), str(int(label))), *sides


def _yolo_names(folder: Path) -> dict[int, str]:
    for path in (parent / name for parent in [folder, *folder.resolve().parents[:2]] for name in YOLO_NAMES):
        if path.is_file():
            return _names_in(read_text(path, ANNOTATION_BYTES[".yaml"]), is_yaml=path.suffix.startswith(".y"))
    return {}


@lru_cache(maxsize=4)  # every image's file asks
def _names_in(text: str, *, is_yaml: bool) -> dict[int, str]:
    # Aliases can be nested so that a few lines stand for billions of values. This loader never copies one.
    names = yaml.load(text, yaml.BaseLoader)["names"] if is_yaml else text.splitlines()
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(isinstance(name, str) for _, name in pairs):
        raise ValueError("the names of its classes are not plain texts")
    return {int(number): name.strip() for number, name in pairs}


def _label_studio(path: Path, tasks: list[dict[str, Any]]) -> Iterator[Row]:
    for task in tasks:
        if "annotations" not in task:
            raise InputError(
                f"{path} has tasks without annotations. Export it from Label Studio as JSON, not JSON-MIN."
            )
        done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        if not done:  # not yet annotated, which is not the same as empty
            continue
        address = unquote(task["data"].get("image") or next(iter(task["data"].values())))
        # Label Studio puts a random prefix before the name of an uploaded file.
        image = file_name(re.sub(r"(/upload/(\d+/)?)[0-9a-f]{8}-", r"\1", address.rpartition("?d=")[2].split("?")[0]))
        yield image, DEFAULT_LABEL, *_NONE
        # Several people's annotations of one image would count each tree several times.
        kept = max(
            done, key=lambda annotation: (bool(annotation.get("ground_truth")), annotation.get("updated_at", ""))
        )
        for region in kept["result"]:
            value = region.get("value") or {}
            if "points" in value or "x" in value:
                label = (value.get(region["type"]) or [DEFAULT_LABEL])[0]
                yield image, label, *_around(_studio_points(region) / 100)


def _studio_points(region: dict[str, Any]) -> np.ndarray:
    """Return a region's corners, in percent of the image. A rectangle turns clockwise about its first corner."""
    value = region["value"]
    if "points" in value or region["type"].startswith("keypoint"):
        return np.array(value.get("points") or [value["x"], value["y"]], float)
    if "radiusX" in value:
        return np.array([[-1], [1]]) * (value["radiusX"], value["radiusY"]) + (value["x"], value["y"])
    size = np.array([region.get("original_width", 1), region.get("original_height", 1)])
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (value["width"], value["height"]) * size
    turned = (corners @ (1, 1j)) * np.exp(1j * np.radians(value.get("rotation", 0)))
    return np.column_stack([turned.real, turned.imag]) / size + (value["x"], value["y"])
