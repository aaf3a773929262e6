"""Annotated trees, read from a file or a folder, and their position on each image."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core import limits, progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.formats import format_name, unread
from eo_stats.core.tables import usual_spelling
from eo_stats.core.text import fold
from eo_stats.earth.geo.grid import crs_of, is_placed, outline_of
from eo_stats.earth.geo.vectors import find_column, in_crs, read_vector, text_column
from eo_stats.earth.models.trees.orientation import AS_STORED, SIDEWAYS, as_stored
from eo_stats.ml.detection.annotation_formats import DEFAULT_LABEL, SIDES, TABLES, YOLO_NAMES, file_name, read_boxes

_FORMATS = (*TABLES, ".xml", ".json", ".geojson", ".gpkg", ".shp", ".txt", ".kml", ".kmz", ".fgb")
# An image that was resized keeps its aspect ratio within this share.
_SAME_SHAPE = 0.01


@dataclass(frozen=True)
class Annotations:
    """Annotated trees, either in the pixels of named images or in map coordinates.

    Attributes:
        name: The file, for messages.
        boxes: Bounding boxes in pixels, as `annotation_formats.read_boxes` returns them.
        features: Polygons or points with a `label`, and an `image` if they belong to one. Without a
            CRS, their coordinates are taken to be the image's.
        left_out: How many things in the file were not taken as trees, for each reason.
    """

    name: str
    boxes: pd.DataFrame | None = None
    features: gpd.GeoDataFrame | None = None
    left_out: Counter[str] = field(default_factory=Counter)

    @cached_property
    def _trees(self) -> pd.DataFrame:
        return self.features if self.boxes is None else self.boxes[~self.boxes["crowd"]].dropna()

    @property
    def count(self) -> int:
        """How many trees there are."""
        return len(self._trees)

    @cached_property
    def labels(self) -> list[str]:
        """The names of the classes, sorted."""
        labels = sorted(set(self._trees["label"]))
        remedy = "Check that its labels are classes, and not the trees' numbers."
        limits.require_count(self.name, len(labels), limits.MODEL_CLASSES, "classes", remedy)
        return labels

    @cached_property
    def _by_image(self) -> dict[str, pd.DataFrame]:
        table = self.features if self.boxes is None else self.boxes
        return dict(iter(table.groupby("image", sort=False))) if table is not None and "image" in table else {}

    def files(self, names: Iterable[str]) -> dict[str, str | None]:
        """Match each image that the annotations name to one of some file names; to None if it is absent.

        Tools convert images and forget suffixes, so a name that no file has is matched without its suffix.

        Raises:
            InputError: If a name matches several files, or a file is annotated more than once.
        """
        exact = set(names)
        by_stem = dict[str, list[str]]()
        for name in sorted(exact):
            by_stem.setdefault(fold(Path(name).stem), []).append(name)

        def find(image: str) -> str | None:
            alike = [image] if image in exact else by_stem.get(fold(Path(image).stem)) or by_stem.get(fold(image))
            if alike and len(alike) > 1:
                raise InputError(f"{self.name} names {image}, which could be {listing(alike)}. Keep one of them.")
            return alike[0] if alike else None

        found: dict[str, str | None] = {}
        renamed = []
        for image, rows in self._by_image.items():
            stated = rows["stated"].iloc[0] if "stated" in rows else ""
            found[image] = find(image)
            if stated and stated != image:
                renamed += [f"{image} names {stated}"] if found[image] else []
                found[image] = found[image] or find(stated)
        if renamed:
            progress.done(f"Files that name another picture are put on that of their own name: {listing(renamed, 3)}.")
        self._require_one_source(found)
        return found

    def _require_one_source(self, found: dict[str, str | None]) -> None:
        """Refuse two annotations of one image, which are either the same trees twice or those of another image."""
        sources: dict[str, list[str]] = {}
        for image, file in found.items():
            rows = self._by_image[image]
            if file:
                sources.setdefault(file, []).extend(rows["source"].unique() if "source" in rows else [image])
        for file, file_sources in sources.items():
            if len(file_sources) > 1:
                raise InputError(
                    f"{file} is annotated more than once: by {listing(file_sources, 3)}. "
                    "Keep one of them, or give each picture a name of its own."
                )

    def on(self, image: str, box: GeoBox, orientation: int = AS_STORED, *, crowds: bool = False) -> np.ndarray:
        """Return the annotated trees of one image.

        Args:
            image: Its name in the annotations.
            box: Its pixel grid, as it is stored.
            orientation: Its EXIF orientation.
            crowds: Whether to return instead the groups of trees that share one box (COCO's `iscrowd`).

        Returns:
            Shape (trees, 5): left, top, right and bottom in pixels, and the index in `labels`. A point has no
            width.

        Raises:
            InputError: If the annotations do not fit the image's size, or need a CRS that it lacks.
        """
        if self.boxes is not None:
            rows = self._by_image[image].dropna()
            rows = rows[rows["crowd"] == crowds]
            sides = self._in_pixels(rows, image, (box.width, box.height), orientation)
        elif crowds:
            return np.zeros((0, 5))
        else:
            rows, sides = self._features_in_pixels(self._by_image.get(image, self.features), image, box)
        return np.column_stack([sides, pd.Index(self.labels).get_indexer(rows["label"])])

    def _in_pixels(self, rows: pd.DataFrame, image: str, size: tuple[int, int], orientation: int) -> np.ndarray:
        """Return boxes in an image's stored pixels, after checking that they were drawn on that image."""
        if rows.empty:
            return np.zeros((0, 4))
        metadata = rows.iloc[0]
        orientation = _drawn_in(orientation, metadata, size)
        shown = size[::-1] if orientation in SIDEWAYS else size
        stated = (metadata["width"], metadata["height"])
        # Relative coordinates hold for any copy of the image that has the same aspect ratio.
        if all(stated) and not (_same_shape(stated, shown) if metadata["relative"] else stated == shown):
            raise InputError(
                f"{metadata['source']} was drawn on {stated[0]:g} x {stated[1]:g} pixels, but its picture has "
                f"{shown[0]} x {shown[1]}. Give the pictures that were annotated, not resized, cropped or turned."
            )
        sides = rows[SIDES].to_numpy(float) * (shown * 2 if metadata["relative"] else 1)
        if ((sides[:, :2] > shown) | (sides[:, 2:] < 0)).any():
            raise InputError(
                f"{self.name} has boxes outside the {shown[0]} x {shown[1]} pixels of {image}. "
                "Give the boxes in pixels of that image."
            )
        return as_stored(sides, orientation, size)

    def _features_in_pixels(
        self, features: gpd.GeoDataFrame, image: str, box: GeoBox
    ) -> tuple[pd.DataFrame, np.ndarray]:
        if features.crs is not None and box.crs is None:
            raise InputError(f"{image} has no CRS, so the trees of {self.name} cannot be placed. Georeference it.")
        if features.crs is not None:
            near = gpd.GeoSeries([outline_of(box)], crs=crs_of(box)).to_crs(features.crs).buffer(0).iloc[0]
            features = in_crs(features.iloc[np.sort(features.sindex.query(near))], crs_of(box))
        vertices, feature_index = shapely.get_coordinates(features.geometry.to_numpy(), return_index=True)
        if box.crs is None and not shapely.intersects_xy(outline_of(box), *vertices.T).any():
            # They are in pixels, whatever a world file says.
            box = GeoBox(box.shape, Affine.identity(), None)
        if not is_placed(box) and (vertices[:, 1] <= 0).all():  # QGIS draws such an image below the x axis
            vertices[:, 1] *= -1
        # Every vertex is converted, since the grid may be turned from north.
        pixels = pd.DataFrame(np.column_stack(~box.affine @ tuple(vertices.T))).groupby(feature_index)
        sides = np.hstack([pixels.min(), pixels.max()])
        centres = (sides[:, :2] + sides[:, 2:]) / 2
        inside = ((centres >= 0) & (centres < (box.width, box.height))).all(1)
        return features.iloc[np.unique(feature_index)[inside]], sides[inside]


def _same_shape(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return abs(one[0] * other[1] / (one[1] * other[0]) - 1) < _SAME_SHAPE


def _drawn_in(orientation: int, metadata: pd.Series, size: tuple[int, int]) -> int:
    """Return the orientation in which an image was annotated: by the size that is stated, or else by the tool."""
    stated = (metadata["width"], metadata["height"])
    if orientation in SIDEWAYS and all(stated) and not _same_shape(size, size[::-1]):
        return AS_STORED if _same_shape(stated, size) else orientation
    if orientation != AS_STORED and metadata["view"] == "either":
        raise InputError(
            f"The picture of {metadata['source']} has the EXIF orientation {orientation}, and nothing tells whether it "
            "was annotated turned or as stored. Save it again as your tool showed it, without that tag."
        )
    return orientation if metadata["view"] == "upright" else AS_STORED


def of_features(features: gpd.GeoDataFrame, name: str, column: str = "label") -> Annotations:
    """Take each polygon or point as a tree, whose class is in `column` if that exists. `name` is for messages."""
    labels = text_column(features, column, name) if find_column(features, column) else pd.Series("", features.index)
    trees = gpd.GeoDataFrame({"label": usual_spelling(labels.replace("", DEFAULT_LABEL))}, geometry=features.geometry)
    scattered = trees.geom_type == "MultiPoint"
    return Annotations(name, features=pd.concat([trees[~scattered], trees[scattered].explode()]))


def read_annotations(path: Path, column: str = "label") -> Annotations:
    """Read annotated trees.

    Args:
        path: A file of any supported format, YOLO's `data.yaml`, or a folder with a file for each image.
        column: The attribute that holds the class, in a vector file.

    Raises:
        InputError: If the path is missing or unreadable, or a folder mixes formats or kinds of coordinates.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    folder = path if path.is_dir() else path.parent if path.name in YOLO_NAMES else None
    left_out: Counter[str] = Counter()
    files = _files_in(folder) if folder else [path]
    parts = [_read(file, column, left_out, one_of_many=folder is not None) for file in files]
    if all(part.boxes is not None for part in parts):
        boxes = pd.concat([part.boxes for part in parts], ignore_index=True)
        drawn = boxes["xmin"].notna()
        boxes.loc[drawn, "label"] = usual_spelling(boxes.loc[drawn, "label"])
        return Annotations(str(path), boxes, left_out=left_out)
    layers = [part.features for part in parts if part.features is not None]
    if len(layers) < len(parts) or len({layer.crs is None for layer in layers}) > 1:
        raise InputError(f"{path} mixes trees in pixels and in map coordinates. Keep one kind in the folder.")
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
    if not kinds:
        other = next((file for file in sorted(folder.rglob("*")) if format_name(file) not in (None, "a raster")), None)
        raise unread(other or folder, "annotations", None if other else "a folder of pictures or of other files")
    if len(kinds) > 1:
        raise InputError(
            f"{folder} holds files of {listing(kinds)}, which may repeat the same trees. "
            "Name a file, or a folder with one format."
        )
    return files


def _read(path: Path, column: str, left_out: Counter[str], *, one_of_many: bool) -> Annotations:
    boxes = read_boxes(path, left_out)
    if boxes is not None:
        return Annotations(str(path), boxes)
    features = read_vector(path, allow_no_crs=True, kind="annotations")
    if column != "label":
        text_column(features, column, str(path))  # refuses a misspelt name
    trees = of_features(features, str(path), column).features
    assert trees is not None
    # In map coordinates, a tree drawn while correcting detections has no image, and needs none.
    named = next((name for name in ("image", "image_path") if find_column(features, name)), None)
    if features.crs is None and named:
        images = text_column(features, named, str(path)).map(file_name)
        if (images == "").any() and images.nunique() > 2:
            raise InputError(f"{path} has no CRS, and feature {(images == '').idxmax() + 1} no {named}. Fill it in.")
        trees["image"] = images.replace("", images.max()).loc[trees.index].to_numpy()
    elif one_of_many:
        trees["image"] = path.name
    return Annotations(str(path), features=trees.reset_index(drop=True))
