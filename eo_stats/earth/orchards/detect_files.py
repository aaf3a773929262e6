"""Trees and orchards in plain files, for `eo-stats detect`."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.csv_output import to_csv
from eo_stats.core.errors import InputError, listing
from eo_stats.core.local_files import replacing
from eo_stats.earth.geo.crs import LONLAT, legal_crs, outline_in, to_crs
from eo_stats.earth.geo.grid import crs_of, outline_of
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.geo.vectors import GEOPACKAGE, in_crs, read_vector
from eo_stats.earth.models.delivered_images import open_images
from eo_stats.earth.models.file_inputs import note_missing_crs, note_unused, open_runner, require_crs, require_distinct
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.image_layout import ImageLayout, layout_of
from eo_stats.earth.models.image_sets import all_suited_to
from eo_stats.earth.models.trees.find import in_map_coordinates
from eo_stats.earth.models.trees.mosaic_detection import Found, detect_images, shown_in_each
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.earth.orchards.delineation.declared import declared_parcels
from eo_stats.earth.orchards.delineation.rows import find_rows
from eo_stats.earth.sources.deliveries.delivery import Stated
from eo_stats.ml.detection.annotation_formats import SIDES
from eo_stats.ml.detection.boxes import centres, non_maximum_suppression
from eo_stats.ml.registry import Registry

_SUFFIXES = (".gpkg", ".csv", ".json")


def detect_files(
    registry: Registry,
    reference: str,
    paths: Sequence[Path],
    out: Path,
    orchards: Path | None = None,
    parcels: Path | None = None,
    stated: Stated | None = None,
) -> tuple[int, gpd.GeoDataFrame | None]:
    """Detect the trees of some images and, if asked, delineate their orchards.

    Args:
        registry: Holds the model.
        reference: Names the model.
        paths: Images, archives, or folders of them.
        out: The file for the trees; see `write_trees`.
        orchards: The GeoPackage for the orchards, if they are wanted.
        parcels: A file of declared parcels, which guide the orchards' outlines.
        stated: The band names, scale, offset, nodata value and CRS that the user gave.

    Returns:
        The number of trees, and the orchards if they were asked for.

    Raises:
        InputError: If a file to write is wrongly named, or an image lacks a CRS that the output needs.
        ModelError: If the model does not suit the images.
    """
    for path, allowed in ((out, _SUFFIXES), (orchards, _SUFFIXES[:1])):
        if path and path.suffix.lower() not in allowed:
            raise InputError(f"{path} must end in {listing(allowed)}.")
    if len({path.resolve() for path in (out, orchards, parcels) if path}) < 1 + bool(orchards) + bool(parcels):
        raise InputError("--out, --orchards and --parcels name the same file, which would be replaced. Rename one.")
    if parcels and not orchards:
        raise InputError("--parcels serves to outline orchards. Name a file for them with --orchards.")
    parcel_features = read_vector(parcels) if parcels else None
    declared = declared_parcels(parcel_features, str(parcels)) if parcels else None
    with Reader() as reader:
        opened = open_images(paths, reader, stated or Stated(), allow_no_crs=True)
        require_distinct(opened, [image.title for image in opened])
        if orchards:
            require_crs(opened, "orchards are measured in metres")
        if out.suffix.lower() == ".gpkg":
            if any(image.box.crs for image in opened):
                require_crs(opened, "other images have one, so their trees cannot share a layer")
            note_missing_crs(opened, "trees")
        if parcels and parcel_features is not None:
            note_unused(parcel_features, parcels, opened)
        runner, label = open_runner(registry, reference, TREE_DETECTION)
        images = all_suited_to(opened, runner.network.card, label)
        layout = layout_of(images)
        _note_overlaps(images, layout)
        found = detect_images(runner, images, layout)
        # In Label Studio each image is corrected on its own, so it needs all its trees.
        written = shown_in_each(found, layout) if out.suffix.lower() == ".json" else found
        write_trees(written, runner.network.card.classes, out)
        outlined = orchards_of(found, declared) if orchards else None
    if orchards and outlined is not None:
        with replacing(orchards) as draft:
            outlined.to_file(draft, layer="orchards", promote_to_multi=True, geometry_type="MultiPolygon", **GEOPACKAGE)
    return sum(len(result.trees) for result in found), outlined


def _note_overlaps(images: Sequence[Image], layout: ImageLayout) -> None:
    for pairs, meaning in (
        (layout.overlaps, "overlap, such as {}. A tree that several show is counted once."),
        (layout.repeats, "show the same area at different times, such as {}. Each has its own trees."),
    ):
        if pairs:
            progress.done("Some images " + meaning.format(" and ".join(images[number].title for number in pairs[0])))


def write_trees(found: Sequence[Found], classes: list[str], out: Path) -> None:
    """Write trees as a GeoPackage in the first image's CRS, as DeepForest's CSV, or as Label Studio's JSON.

    The suffix of `out` selects the format, and `classes` gives the name of each class number.
    """
    with replacing(out) as draft:
        if out.suffix.lower() == ".json":
            draft.write_text(json.dumps([_studio_task(result, classes) for result in found]), encoding="utf-8")
            return
        trees = np.concatenate([result.trees for result in found])
        names = np.repeat(
            np.array([result.image.title for result in found], object), [len(result.trees) for result in found]
        )
        table = pd.DataFrame(
            {"image": names, "score": trees[:, 5].round(4), "label": np.array(classes, object)[trees[:, 4].astype(int)]}
        )
        if out.suffix.lower() == ".csv":
            table[SIDES] = trees[:, :4].round(1)
            draft.write_bytes(
                to_csv(table.rename(columns={"image": "image_path"})[["image_path", *SIDES, "label", "score"]])
            )
            return
        crs = crs_of(found[0].image.box) if found[0].image.box.crs else None
        crowns = np.concatenate([_crowns(result, crs) for result in found])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")  # `note_missing_crs` says it better
            gpd.GeoDataFrame(table, geometry=crowns, crs=crs).to_file(
                draft, layer="trees", geometry_type="Polygon", use_arrow=True, **GEOPACKAGE
            )


def _crowns(result: Found, crs: str | None) -> np.ndarray:
    box = result.image.box
    crowns = shapely.box(*in_map_coordinates(result.trees, box).T)
    return to_crs(crowns, crs_of(box), crs) if crs and crs != crs_of(box) else crowns


def _studio_task(result: Found, classes: list[str]) -> dict:
    size = np.array([result.image.box.width, result.image.box.height] * 2)
    regions = []
    for (left, top, right, bottom), (label, score) in zip(
        (100 * result.trees[:, :4] / size).clip(0, 100).tolist(), result.trees[:, 4:].tolist(), strict=True
    ):
        value = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
        region = {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "score": round(score, 4)}
        sizes = {"original_width": int(size[0]), "original_height": int(size[1]), "image_rotation": 0}
        regions.append(region | sizes | {"value": value | {"rectanglelabels": [classes[int(label)]]}})
    return {
        "data": {"image": f"/data/local-files/?d={quote(result.image.title)}"},
        "predictions": [{"result": regions}],
    }


def orchards_of(found: Sequence[Found], declared: gpd.GeoDataFrame | None = None) -> gpd.GeoDataFrame:
    """Delineate the orchards of georeferenced images from their trees, in the legal CRS of the first image."""
    from eo_stats.earth.orchards.delineation.outlining import find_orchards

    first = found[0].image.box
    crs = legal_crs(outline_in(outline_of(first), crs_of(first), LONLAT))
    trees = list[pd.DataFrame]()
    rows = list[pd.DataFrame]()
    for result in found:
        image = result.image
        box = result.image.box
        pixel_metres = float(np.mean(image.pixel_metres or 1))
        image_rows = find_rows(image.read, box, pixel_metres)
        diameters = (result.trees[:, 2:4] - result.trees[:, :2]).mean(1) * pixel_metres
        image_trees = pd.DataFrame(centres(in_map_coordinates(result.trees, box)), columns=["x", "y"])
        image_trees = image_trees.assign(crown=diameters, score=result.trees[:, 5])
        for table, tables in ((image_trees, trees), (image_rows, rows)):
            table[["x", "y"]] = shapely.get_coordinates(
                to_crs(shapely.points(table[["x", "y"]].to_numpy()), crs_of(box), crs)
            )
            tables.append(table)
    all_trees = pd.concat(trees, ignore_index=True)
    # Images of different dates show the same trees twice.
    points = all_trees[["x", "y"]].to_numpy()
    radii = all_trees[["crown"]].to_numpy() / 2
    boxes = np.hstack([points - radii, points + radii])
    all_trees = all_trees[non_maximum_suppression(boxes, all_trees["score"].to_numpy())]
    grids = [result.image.box for result in found]
    footprint = shapely.union_all([outline_in(outline_of(grid), crs_of(grid), crs) for grid in grids])
    parcels = in_crs(declared_parcels(None, "") if declared is None else declared, crs)
    return find_orchards(all_trees, pd.concat(rows, ignore_index=True), parcels, footprint)[0]
