"""Annotated trees, from the files that tools export."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError
from eo_stats.core.grid import crs_of
from eo_stats.core.tables import read_table
from eo_stats.core.vectors import find_column, in_crs, read_vector, text_column

SIDES = ["xmin", "ymin", "xmax", "ymax"]
DEFAULT_LABEL = "Tree"


@dataclass(frozen=True)
class Annotations:
    """Trees either in the pixels of named images, or on the ground.

    Attributes:
        name: The file, for messages.
        boxes: Columns `image`, `label` and `SIDES`. An image without trees has one row of NaN.
        features: Polygons or points, with a `label`.
    """

    name: str
    boxes: pd.DataFrame | None = None
    features: gpd.GeoDataFrame | None = None

    @property
    def labels(self) -> list[str]:
        """The classes, in order."""
        table = self.features if self.boxes is None else self.boxes.dropna()
        return sorted(set(table["label"])) if table is not None else []

    def on(self, image: str, box: GeoBox) -> np.ndarray:
        """Return an image's trees as rows of left, top, right, bottom and class; a point has no width."""
        if self.boxes is not None:
            rows = self.boxes[self.boxes["image"] == image].dropna()
            sides = rows[SIDES].to_numpy(float)
            if len(sides) and ((sides[:, :2] > (box.width, box.height)) | (sides[:, 2:] < 0)).any():
                raise InputError(
                    f"{self.name} has boxes outside the {box.width} x {box.height} pixels of {image}. "
                    "Give the boxes in pixels of that image."
                )
        elif box.crs is None:
            raise InputError(
                f"{image} has no CRS, so the trees of {self.name} cannot be placed on it. Georeference it."
            )
        else:
            features = in_crs(self.features, crs_of(box))
            west, south, east, north = shapely.bounds(features.geometry.to_numpy()).T
            corners = np.stack([np.column_stack(~box.affine @ pair) for pair in ((west, north), (east, south))], 1)
            sides = np.sort(corners, axis=1).reshape(-1, 4)
            inside = ((corners.mean(1) >= 0) & (corners.mean(1) < (box.width, box.height))).all(1)
            rows, sides = features[inside], sides[inside]
        return np.column_stack([sides, pd.Categorical(rows["label"], self.labels).codes])


def of_features(features: gpd.GeoDataFrame, name: str, column: str = "label") -> Annotations:
    """Take each polygon or point as a tree, whose class is in a column if there is one."""
    labels = text_column(features, column, name) if find_column(features, column) else pd.Series("", features.index)
    trees = gpd.GeoDataFrame({"label": labels.replace("", DEFAULT_LABEL)}, geometry=features.geometry)
    scattered = trees.geom_type == "MultiPoint"
    return Annotations(name, features=pd.concat([trees[~scattered], trees[scattered].explode()], ignore_index=True))


def read_annotations(path: Path) -> Annotations:
    """Read a DeepForest table, or any vector file."""
    if path.suffix.lower() in (".csv", ".xlsx", ".tsv"):
        return Annotations(str(path), _deepforest(path))
    return of_features(read_vector(path), str(path))


def _deepforest(path: Path) -> pd.DataFrame:
    table = read_table(path, ["image_path", *SIDES], {"image": "image_path", "filename": "image_path"})
    boxes = pd.DataFrame({side: table.numbers(side, signed=True, optional=True) for side in SIDES})
    # DeepForest marks an image without trees by a box of zeros.
    boxes[(boxes == 0).all(axis=1)] = np.nan
    wrong = (boxes["xmax"] < boxes["xmin"]) | (boxes["ymax"] < boxes["ymin"])
    wrong |= boxes.isna().any(axis=1) & boxes.notna().any(axis=1)
    if wrong.any():
        raise table.refuse(wrong.idxmax(), "the box lacks a side, or its maximum is below its minimum. Correct it.")
    boxes["image"] = table.texts("image_path").map(lambda text: PureWindowsPath(text).name)
    labelled = table.has("label") and not table.empty("label")[boxes["xmin"].notna()].all()
    if labelled:
        table.cells.loc[boxes["xmin"].isna(), "label"] = DEFAULT_LABEL
    boxes["label"] = table.names("label") if labelled else DEFAULT_LABEL
    return boxes
