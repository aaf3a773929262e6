"""The files of boxes that annotation tools export, each read into one table.

A table has a row for each `Box`. An image without trees has one row whose sides are NaN, and a point is a box
without width. Its column `relative` is true where the sides are shares of the image, rather than pixels.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import yaml

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.formats import unread
from eo_stats.core.limits import ANNOTATION_BYTES
from eo_stats.core.tables import MissingColumnsError, read_table
from eo_stats.core.text import fold
from eo_stats.core.text_files import read_text, require_file

SIDES = ["xmin", "ymin", "xmax", "ymax"]
DEFAULT_LABEL = "Tree"
TABLES = (".csv", ".xlsx", ".tsv")
YOLO_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_MALFORMED = (
    ElementTree.ParseError,
    yaml.YAMLError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)

Sides = tuple[float, ...]


class Picture(NamedTuple):
    """What a file of annotations says of one picture.

    Attributes:
        image: The name by which to find it.
        source: Where it is described. Two descriptions of one picture would double its trees.
        view: Whether the tool shows it turned as its EXIF orientation asks; `either` if tools of that format differ.
        width: As it was shown, or 0 if the file does not say.
        height: Likewise.
        stated: Another name, to try if no picture has the first.
    """

    image: str
    source: str
    view: Literal["upright", "stored", "either"]
    width: float = 0
    height: float = 0
    stated: str = ""


class Box(NamedTuple):
    """A tree, or with `crowd` several under one outline. Without sides, it only says that the picture is annotated."""

    picture: Picture
    label: str = DEFAULT_LABEL
    sides: Sides = (np.nan,) * 4
    crowd: bool = False


def read_boxes(path: Path, left_out: Counter[str]) -> pd.DataFrame | None:
    """Return the boxes of a file, or None if it may be a vector file. `left_out` counts the rest, by reason."""
    suffix = path.suffix.lower()
    if suffix in TABLES:
        return _table(path)
    try:
        if suffix == ".xml":
            return _frame(path, _pascal_voc(path), relative=False)
        if suffix == ".txt":
            return _frame(path, _yolo(path), relative=True)
        return _json(path, left_out) if suffix == ".json" else None
    except _MALFORMED as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} could not be read as annotations: {fault}. Export it again.") from None


def _json(path: Path, left_out: Counter[str]) -> pd.DataFrame | None:
    record = json.loads(read_text(path, ANNOTATION_BYTES[".json"]))
    if isinstance(record, list):
        if all("data" in task or "annotation_id" in task for task in record):
            return _frame(path, _label_studio(path, record, left_out), relative=True)
    elif "images" in record:
        return _frame(path, _coco(path, record, left_out), relative=False)
    elif "shapes" in record:
        return _frame(path, _labelme(path, record, left_out), relative=False)
    elif "features" in record or "type" in record:
        return None
    raise unread(path, "annotations", "JSON of another tool, such as VIA, Supervisely or Create ML")


def _own_picture(path: Path, stated: str, view: Literal["upright", "either"], width: Any, height: Any) -> Picture:
    """Tools pair such a file with the picture of its own name. The name inside it goes stale when both are renamed."""
    stated = file_name(stated.strip())
    same = fold(path.stem) in (fold(stated), fold(Path(stated).stem))
    return Picture(stated if same else path.name, str(path), view, float(width or 0), float(height or 0), stated)


def file_name(text: str) -> str:
    """Return the last part of a path, from any system."""
    return PureWindowsPath(text).name


def _file_names(texts: pd.Series) -> pd.Series:
    return texts.map({text: file_name(text) for text in texts.unique()})


def _frame(path: Path, found: Iterator[Box], *, relative: bool) -> pd.DataFrame:
    rows = ((*box.picture, box.label, *box.sides, box.crowd) for box in found)
    boxes = pd.DataFrame(rows, columns=[*Picture._fields, "label", *SIDES, "crowd"])
    boxes = boxes.astype(dict.fromkeys([*SIDES, "width", "height"], float) | {"crowd": bool})
    boxes = boxes.fillna({"width": 0, "height": 0})
    wrong = (boxes["xmax"] < boxes["xmin"]) | (boxes["ymax"] < boxes["ymin"]) | np.isinf(boxes[SIDES]).any(axis=1)
    wrong |= boxes[SIDES].isna().any(axis=1) & boxes[SIDES].notna().any(axis=1)
    if wrong.any():
        box = boxes[wrong].iloc[0]
        raise InputError(
            f"{path}: the box {listing(box[SIDES])} of {box['image']} lacks a side, or ends before it starts. "
            "Correct it."
        )
    return boxes.assign(relative=relative)


def _around(points: Any) -> Sides:
    corners = np.asarray(points, float).reshape(-1, 2)
    return (*corners.min(0), *corners.max(0))


def _table(path: Path) -> pd.DataFrame:
    """DeepForest's boxes, or points in `x` and `y`. Without `image_path`, the file is named after its image."""
    aliases = {"image": "image_path", "filename": "image_path", "class": "label"}
    try:
        table = read_table(path, SIDES, aliases)
        columns = SIDES
    except MissingColumnsError as error:
        try:
            table = read_table(path, ["x", "y"], aliases)
            columns = ["x", "y"] * 2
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
    folders = table.cells["image_path"].str.replace(r"[^/\\]*$", "", regex=True) if table.has("image_path") else ""
    boxes["source"] = folders + boxes["image"] + f" in {path}"
    boxes = boxes.assign(view="stored", width=0.0, height=0.0, stated="", crowd=False)
    labelled = table.has("label") and not table.empty("label")[boxes["xmin"].notna()].all()
    if labelled:
        table.cells.loc[boxes["xmin"].isna(), "label"] = DEFAULT_LABEL
    return boxes.assign(label=table.names("label") if labelled else DEFAULT_LABEL, relative=False)


def _pascal_voc(path: Path) -> Iterator[Box]:
    require_file(path, ANNOTATION_BYTES[".xml"])
    root: Any = ElementTree.parse(path).getroot()
    if root.tag != "annotation":
        raise unread(path, "annotations", "CVAT's XML" if root.tag == "annotations" else f"XML of <{root.tag}>")
    size = [(root.findtext(f"size/{side}") or "").strip() for side in ("width", "height")]
    picture = _own_picture(path, root.findtext("filename") or "", "either", *size)
    yield Box(picture)
    for tree in root.findall("object"):
        sides = {side.tag: side.text for side in tree.findall("bndbox/*")}
        label = (tree.findtext("name") or "").strip() or DEFAULT_LABEL
        yield Box(picture, label, tuple(float(sides[side]) for side in SIDES))


def _labelme(path: Path, record: dict[str, Any], left_out: Counter[str]) -> Iterator[Box]:
    size = (record.get("imageWidth"), record.get("imageHeight"))
    picture = _own_picture(path, record.get("imagePath") or "", "upright", *size)
    yield Box(picture)
    trees: dict[tuple[str, Any], list[np.ndarray]] = defaultdict(list)
    for number, shape in enumerate(record["shapes"]):
        label = str(shape.get("label") or "").strip() or DEFAULT_LABEL
        kind = shape.get("shape_type")
        points = np.asarray(shape["points"], float).reshape(-1, 2)
        if kind in ("line", "linestrip") or not len(points):
            left_out["lines and empty shapes, which outline no tree"] += 1
            continue
        if kind == "circle":  # its centre, then a point on its edge
            points = points[0] + np.array([[-1], [1]]) * np.linalg.norm(points[1] - points[0])
        # The shapes of a group are the parts of one object.
        trees[label, (number,) if shape.get("group_id") is None else shape["group_id"]].append(points)
    for (label, _), parts in trees.items():
        yield Box(picture, label, _around(np.concatenate(parts)))


def _coco(path: Path, record: dict[str, Any], left_out: Counter[str]) -> Iterator[Box]:
    pictures = {
        image["id"]: Picture(
            file_name(image["file_name"]),
            f"image {image['id']} of {path}",
            "either",
            float(image.get("width") or 0),
            float(image.get("height") or 0),
        )
        for image in record["images"]
    }
    if len(pictures) < len(record["images"]):
        raise ValueError("two of its images have the same id")
    names = {
        category["id"]: str(category["name"] or "").strip() or DEFAULT_LABEL
        for category in record.get("categories", [])
    }
    yield from map(Box, pictures.values())
    trees = [(tree, _coco_sides(tree), bool(int(tree.get("iscrowd") or 0))) for tree in record["annotations"]]
    largest = max((_area(sides) for _, sides, marked in trees if not marked), default=np.inf)
    masks = 0
    for tree, sides, marked in trees:
        if tree["image_id"] not in pictures:
            raise ValueError(f"an annotation names the image {tree['image_id']}, which is not listed")
        # Some tools mark every run-length mask as a crowd. CVAT does, and is known by its `attributes`.
        single = isinstance(tree.get("segmentation"), dict) and ("attributes" in tree or _area(sides) <= largest)
        masks += marked and single
        if marked and not single:
            left_out["groups of trees marked iscrowd, with the ground under them"] += 1
        label = names.get(tree["category_id"], str(tree["category_id"]))
        yield Box(pictures[tree["image_id"]], label, sides, marked and not single)
    if masks:
        progress.done(f"{path}: painted masks marked iscrowd, as CVAT marks them all, are one tree each: {masks:,}.")


def _coco_sides(tree: dict[str, Any]) -> Sides:
    if tree.get("bbox"):
        left, top, width, height = map(float, tree["bbox"])
        return left, top, left + width, top + height
    if isinstance(tree["segmentation"], dict):
        raise KeyError("bbox")
    return _around(np.concatenate(tree["segmentation"]))


def _area(sides: Sides) -> float:
    return (sides[2] - sides[0]) * (sides[3] - sides[1])


def _yolo(path: Path) -> Iterator[Box]:
    """A line is a class, then a box's centre and size (and maybe a score), or an outline's points."""
    names = _yolo_names(path.parent)
    picture = Picture(path.name, str(path), "upright")
    yield Box(picture)
    for number, line in enumerate(read_text(path, ANNOTATION_BYTES[".txt"]).splitlines(), 1):
        if not line.strip():
            continue
        label, *values = map(float, line.split())
        if len(values) < 4 or label % 1 or not all(-0.5 <= value <= 1.5 for value in values):
            raise ValueError(f"line {number} is not a class number followed by shares of the image, from 0 to 1")
        x, y, width, height = values[:4]
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        sides = box if len(values) < 6 else _around(values[: len(values) // 2 * 2])
        yield Box(picture, names.get(int(label), str(int(label))), sides)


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


def _label_studio(path: Path, tasks: list[dict[str, Any]], left_out: Counter[str]) -> Iterator[Box]:
    for number, task in enumerate(tasks, 1):
        if "annotations" not in task:
            raise InputError(
                f"{path} has tasks without annotations. Export it from Label Studio as JSON, not JSON-MIN."
            )
        done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        if not done:  # not yet annotated, which is not the same as empty
            left_out["tasks that were skipped or are not yet annotated"] += 1
            continue
        address = unquote(task["data"].get("image") or next(iter(task["data"].values())))
        # Label Studio puts a random prefix before the name of an uploaded file.
        image = file_name(re.sub(r"(/upload/(\d+/)?)[0-9a-f]{8}-", r"\1", address.rpartition("?d=")[2].split("?")[0]))
        # Several people's annotations of one image would count each tree several times.
        kept = max(
            done, key=lambda annotation: (bool(annotation.get("ground_truth")), annotation.get("updated_at", ""))
        )
        if len(done) > 1:
            left_out["other annotations of a task than its ground truth or its latest"] += len(done) - 1
        regions = [region for region in kept["result"] if region.get("value")]
        if any("rle" in region["value"] for region in regions):  # its painted trees must not become empty land
            left_out["tasks with brush strokes, which are not read (draw boxes or polygons)"] += 1
            continue
        size = next(((r["original_width"], r["original_height"]) for r in regions if "original_width" in r), (0, 0))
        picture = Picture(image, f"task {task.get('id', number)} of {path}", "upright", *size)
        yield Box(picture)
        for region in regions:
            value = region["value"]
            if "points" in value or "x" in value:
                label = (value.get(region["type"]) or [DEFAULT_LABEL])[0]
                yield Box(picture, label, _around(_studio_points(region) / 100))


def _studio_points(region: dict[str, Any]) -> np.ndarray:
    """Return a region's corners, in percent of the image. A rectangle turns clockwise about its first corner."""
    value = region["value"]
    if "points" in value or region["type"].startswith("keypoint"):
        return np.array(value.get("points") or [value["x"], value["y"]], float)
    if "radiusX" in value:
        return np.array([[-1], [1]]) * (value["radiusX"], value["radiusY"]) + (value["x"], value["y"])
    size = np.array([region.get("original_width") or 1, region.get("original_height") or 1], float)
    left, top, width, height = np.array([value[key] for key in ("x", "y", "width", "height")], float)
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (width, height) * size
    turned = (corners @ (1, 1j)) * np.exp(1j * np.radians(value.get("rotation", 0)))
    return np.column_stack([turned.real, turned.imag]) / size + (left, top)
