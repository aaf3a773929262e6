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
    """Write the trees of some images and, if asked, their orchards. Return the count of trees, and the orchards."""
    for path, allowed in ((out, _SUFFIXES), (orchards, _SUFFIXES[:1])):
        if path and path.suffix.lower() not in allowed:
            raise InputError(f"{path} must end in {listing(allowed)}.")
    if len({path.resolve() for path in (out, orchards, parcels) if path}) < 1 + bool(orchards) + bool(parcels):
        raise InputError("--out, --orchards and --parcels name the same file, which would be replaced. Rename one.")
    if parcels and not orchards:
        raise InputError("--parcels serves to outline orchards. Name a file for them with --orchards.")
    fields = read_vector(parcels) if parcels else None
    declared = declared_parcels(fields, str(parcels)) if parcels else None
    with Reader() as reader:
        opened = open_images(paths, reader, stated or Stated(), allow_no_crs=True)
        require_distinct(opened, [image.title for image in opened])
        if orchards:
            require_crs(opened, "orchards are measured in metres")
        if out.suffix.lower() == ".gpkg":
            if any(image.box.crs for image in opened):
                require_crs(opened, "other images have one, so their trees cannot share a layer")
            note_missing_crs(opened, "trees")
        if parcels and fields is not None:
            note_unused(fields, parcels, opened)
        runner, label = open_runner(registry, reference, TREE_DETECTION)
        images = all_suited_to(opened, runner.network.card, label)
        layout = layout_of(images)
        _note_overlaps(images, layout)
        found = detect_images(runner, images, layout)
        # A picture that is corrected on its own needs all its trees.
        written = shown_in_each(found, layout) if out.suffix.lower() == ".json" else found
        write_trees(written, runner.network.card.classes, out)
        outlined = orchards_of(found, declared) if orchards else None
    if orchards and outlined is not None:
        with replacing(orchards) as draft:
            outlined.to_file(draft, layer="orchards", promote_to_multi=True, geometry_type="MultiPolygon", **GEOPACKAGE)
    return sum(len(own.trees) for own in found), outlined


def _note_overlaps(images: Sequence[Image], layout: ImageLayout) -> None:
    for pairs, meaning in (
        (layout.overlaps, "overlap, such as {}. A tree that several show is counted once."),
        (layout.repeats, "show the same ground at different times, such as {}. Each has its own trees."),
    ):
        if pairs:
            progress.done("Some images " + meaning.format(" and ".join(images[number].title for number in pairs[0])))


def write_trees(found: Sequence[Found], classes: list[str], out: Path) -> None:
    """Write a GeoPackage in the first image's CRS, DeepForest's CSV, or tasks for Label Studio."""
    with replacing(out) as draft:
        if out.suffix.lower() == ".json":
            draft.write_text(json.dumps([_studio_task(own, classes) for own in found]), encoding="utf-8")
            return
        trees = np.concatenate([own.trees for own in found])
        names = np.repeat(np.array([own.image.title for own in found], object), [len(own.trees) for own in found])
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
        crowns = np.concatenate([_crowns(own, crs) for own in found])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")  # `note_missing_crs` says it better
            gpd.GeoDataFrame(table, geometry=crowns, crs=crs).to_file(
                draft, layer="trees", geometry_type="Polygon", use_arrow=True, **GEOPACKAGE
            )


def _crowns(own: Found, crs: str | None) -> np.ndarray:
    box = own.image.box
    crowns = shapely.box(*in_map_coordinates(own.trees, box).T)
    return to_crs(crowns, crs_of(box), crs) if crs and crs != crs_of(box) else crowns


def _studio_task(own: Found, classes: list[str]) -> dict:
    size = np.array([own.image.box.width, own.image.box.height] * 2)
    regions = []
    for (left, top, right, bottom), (label, score) in zip(
        (100 * own.trees[:, :4] / size).clip(0, 100).tolist(), own.trees[:, 4:].tolist(), strict=True
    ):
        value = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
        region = {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "score": round(score, 4)}
        sizes = {"original_width": int(size[0]), "original_height": int(size[1]), "image_rotation": 0}
        regions.append(region | sizes | {"value": value | {"rectanglelabels": [classes[int(label)]]}})
    return {"data": {"image": f"/data/local-files/?d={quote(own.image.title)}"}, "predictions": [{"result": regions}]}


def orchards_of(found: Sequence[Found], declared: gpd.GeoDataFrame | None = None) -> gpd.GeoDataFrame:
    """Return the orchards of some images, in a CRS that measures true metres there."""
    from eo_stats.earth.orchards.delineation.outlining import find_orchards

    first = found[0].image.box
    crs = legal_crs(outline_in(outline_of(first), crs_of(first), LONLAT))
    trees = list[pd.DataFrame]()
    rows = list[pd.DataFrame]()
    for own in found:
        image = own.image
        box = own.image.box
        pixel = float(np.mean(image.pixel_metres or 1))
        striped = find_rows(image.read, box, pixel)
        crowns = (own.trees[:, 2:4] - own.trees[:, :2]).mean(1) * pixel
        placed = pd.DataFrame(centres(in_map_coordinates(own.trees, box)), columns=["x", "y"]).assign(
            crown=crowns, score=own.trees[:, 5]
        )
        for table, tables in ((placed, trees), (striped, rows)):
            table[["x", "y"]] = shapely.get_coordinates(
                to_crs(shapely.points(table[["x", "y"]].to_numpy()), crs_of(box), crs)
            )
            tables.append(table)
    every = pd.concat(trees, ignore_index=True)
    # Images of different dates show the same trees twice.
    places = every[["x", "y"]].to_numpy()
    radii = every[["crown"]].to_numpy() / 2
    every = every[non_maximum_suppression(np.hstack([places - radii, places + radii]), every["score"].to_numpy())]
    ground = shapely.union_all([outline_in(outline_of(own.image.box), crs_of(own.image.box), crs) for own in found])
    parcels = in_crs(declared_parcels(None, "") if declared is None else declared, crs)
    return find_orchards(every, pd.concat(rows, ignore_index=True), parcels, ground)[0]
