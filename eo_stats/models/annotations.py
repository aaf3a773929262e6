"""Annotated trees, from a file or a folder, and their place on each image."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core import limits
from eo_stats.core.errors import InputError, listing
from eo_stats.core.grid import crs_of, outline_of
from eo_stats.core.names import fold
from eo_stats.core.tables import usual_spelling
from eo_stats.core.vectors import find_column, in_crs, read_vector, text_column
from eo_stats.models.annotation_formats import DEFAULT_LABEL, SIDES, TABLES, YOLO_NAMES, file_name, read_boxes

_FORMATS = (*TABLES, ".xml", ".json", ".geojson", ".gpkg", ".shp", ".txt")


@dataclass(frozen=True)
class Annotations:
    """Trees either on named images, or on the ground.

    Attributes:
        name: The file, for messages.
        boxes: A table of `annotation_formats`.
        features: Polygons or points with a `label`, and an `image` if they belong to one. Without a
            CRS, their coordinates are taken to be the image's.
    """

    name: str
    boxes: pd.DataFrame | None = None
    features: gpd.GeoDataFrame | None = None

    @cached_property
    def labels(self) -> list[str]:
        """The classes, in order."""
        table = self.features if self.boxes is None else self.boxes.dropna()
        labels = sorted(set(table["label"])) if table is not None else []
        remedy = "Check that its labels are classes, and not the trees' numbers."
        limits.require_count(self.name, len(labels), limits.MODEL_CLASSES, "classes", remedy)
        return labels

    @cached_property
    def _by_image(self) -> dict[str, pd.DataFrame]:
        table = self.features if self.boxes is None else self.boxes
        return dict(iter(table.groupby("image", sort=False))) if table is not None and "image" in table else {}

    def files(self, names: Iterable[str]) -> dict[str, str | None]:
        """Return, for each image that the annotations name, which of some files it is; None if it is absent.

        Tools convert images and forget suffixes, so a name that no file has is matched without its suffix.
        """
        exact, by_stem = set(names), dict[str, list[str]]()
        for name in sorted(exact):
            by_stem.setdefault(fold(Path(name).stem), []).append(name)
        found: dict[str, str | None] = {}
        for image in self._by_image:
            alike = [image] if image in exact else by_stem.get(fold(Path(image).stem)) or by_stem.get(fold(image))
            if alike and len(alike) > 1:
                raise InputError(f"{self.name} names {image}, which could be {listing(alike)}. Keep one of them.")
            found[image] = alike[0] if alike else None
        return found

    def on(self, image: str, box: GeoBox) -> np.ndarray:
        """Return an image's trees as rows of left, top, right, bottom and class; a point has no width."""
        rows, size = self._by_image.get(image, self.features), (box.width, box.height)
        if self.boxes is not None:
            rows = self._by_image[image].dropna()
            sides = rows[SIDES].to_numpy(float) * np.where(rows[["relative"]], size * 2, 1)
            if len(sides) and ((sides[:, :2] > size) | (sides[:, 2:] < 0)).any():
                raise InputError(
                    f"{self.name} has boxes outside the {box.width} x {box.height} pixels of {image}. "
                    "Give the boxes in pixels of that image."
                )
        else:
            rows, sides = self._placed(rows, image, box)
        return np.column_stack([sides, pd.Categorical(rows["label"], self.labels).codes])

    def _placed(self, features: gpd.GeoDataFrame, image: str, box: GeoBox) -> tuple[pd.DataFrame, np.ndarray]:
        if features.crs is not None and box.crs is None:
            raise InputError(f"{image} has no CRS, so the trees of {self.name} cannot be placed. Georeference it.")
        if features.crs is not None:
            near = gpd.GeoSeries([outline_of(box)], crs=crs_of(box)).to_crs(features.crs).buffer(0).iloc[0]
            features = in_crs(features.iloc[np.sort(features.sindex.query(near))], crs_of(box))
        west, south, east, north = shapely.bounds(features.geometry.to_numpy()).T
        if box.crs is None and (north <= 0).all():  # QGIS draws a picture without a position below the x axis
            south, north = -north, -south
        corners = np.stack([np.column_stack(~box.affine @ pair) for pair in ((west, north), (east, south))], 1)
        inside = ((corners.mean(1) >= 0) & (corners.mean(1) < (box.width, box.height))).all(1)
        return features[inside], np.sort(corners, axis=1).reshape(-1, 4)[inside]


def of_features(features: gpd.GeoDataFrame, name: str, column: str = "label") -> Annotations:
    """Take each polygon or point as a tree, whose class is in a column if there is one."""
    labels = text_column(features, column, name) if find_column(features, column) else pd.Series("", features.index)
    trees = gpd.GeoDataFrame({"label": usual_spelling(labels.replace("", DEFAULT_LABEL))}, geometry=features.geometry)
    scattered = trees.geom_type == "MultiPoint"
    return Annotations(name, features=pd.concat([trees[~scattered], trees[scattered].explode()]))


def read_annotations(path: Path, column: str = "label") -> Annotations:
    """Read a file of any format, YOLO's `data.yaml`, or a folder with a file for each image."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    folder = path if path.is_dir() else path.parent if path.name in YOLO_NAMES else None
    parts = [_read(file, column, one_of_many=folder is not None) for file in (_files_in(folder) if folder else [path])]
    if all(part.boxes is not None for part in parts):
        boxes = pd.concat([part.boxes for part in parts], ignore_index=True)
        drawn = boxes["xmin"].notna()
        boxes.loc[drawn, "label"] = usual_spelling(boxes.loc[drawn, "label"])
        return Annotations(str(path), boxes)
    layers = [part.features for part in parts if part.features is not None]
    if len(layers) < len(parts) or len({layer.crs is None for layer in layers}) > 1:
        raise InputError(f"{path} mixes trees in pixels and on the ground. Keep one kind in the folder.")
    crs = layers[0].crs
    features = pd.concat([in_crs(layer, crs) for layer in layers], ignore_index=True)
    return Annotations(str(path), features=features.assign(label=usual_spelling(features["label"])))


def _files_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _FORMATS
        and file.name not in YOLO_NAMES
        and not file.name.lower().startswith(("readme", ".", "notes.json"))
        and not file.name.lower().endswith((".aux.xml", ".shp.xml", ".tif.xml"))
    ]
    limits.require_count(folder, len(files), limits.ANNOTATION_FILES, "files", "Train on a part of them.")
    size = sum(file.stat().st_size for file in files)
    limits.require_bytes(folder, size, limits.ANNOTATION_FOLDER_BYTES, "Train on a part of its files.")
    kinds = sorted({file.suffix.lower() for file in files})
    if len(kinds) != 1:
        held = f"files of {listing(kinds)}, which may repeat the same trees" if kinds else "no file of annotations"
        raise InputError(f"{folder} holds {held}. Name a file, or a folder with one format.")
    return files


def _read(path: Path, column: str, *, one_of_many: bool) -> Annotations:
    boxes = read_boxes(path)
    if boxes is not None:
        return Annotations(str(path), boxes)
    features = read_vector(path, anywhere=True)
    if column != "label":
        text_column(features, column, str(path))  # refuses a misspelt name
    trees = of_features(features, str(path), column).features
    assert trees is not None
    # On the ground, a tree drawn while correcting detections has no image, and needs none.
    named = next((name for name in ("image", "image_path") if find_column(features, name)), None)
    if features.crs is None and named:
        images = text_column(features, named, str(path)).map(file_name)
        if (images == "").any() and images.nunique() > 2:
            raise InputError(f"{path} has no CRS, and feature {(images == '').idxmax() + 1} no {named}. Fill it in.")
        trees["image"] = images.replace("", images.max()).loc[trees.index].to_numpy()
    elif one_of_many:
        trees["image"] = path.name
    return Annotations(str(path), features=trees.reset_index(drop=True))
