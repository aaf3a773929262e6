"""What the map draws: the zones' outlines and values, and pictures of the ground in view."""

from functools import lru_cache
from typing import Annotated, Literal

import cv2
import geopandas as gpd
import numpy as np
import shapely
from fastapi import APIRouter, HTTPException, Query, Response
from odc.geo.geobox import GeoBox

from eo_stats.core.frames import read_features, read_frame
from eo_stats.core.grid import outline_of
from eo_stats.core.store import Store
from eo_stats.products.detection import TREES
from eo_stats.products.outlines import packed_outlines
from eo_stats.products.pictures import class_colours, imagery_colours, pixels_for, tiles_under
from eo_stats.products.plan import Plan
from eo_stats.publication.drawing import MARKS
from eo_stats.publication.vintages import Vintage
from eo_stats.workbench.access import Signed
from eo_stats.workbench.rendering import encoded
from eo_stats.workbench.results import table_of

router = APIRouter(prefix="/map")
# Beyond this many tiles in view, the ground is drawn only once the user zooms in.
_MOST_TILES = 150
Metres = Annotated[float, Query(ge=-4e7, le=4e7)]


@router.get("/outlines")
def outlines(visitor: Signed, product: str, period: str, vintage: int, level: str) -> Response:
    """Return a level's outlines. See `packed_outlines`."""
    shown = visitor.vintage(product, period, vintage)
    return Response(packed_outlines(shown.store, _territory_key(shown), level), media_type="application/octet-stream")


def _territory_key(shown: Vintage) -> str:
    return shown.record.get("territory") or shown.store.read(shown.lineage["plan"])["territory"]


@router.get("/values")
def values(
    visitor: Signed, product: str, period: str, vintage: int, level: str, indicator: str, category: str
) -> Response:
    """Return a figure for each zone, in the order of the outlines."""
    shown = visitor.vintage(product, period, vintage)
    table, zones = (
        table_of(visitor, shown, level),
        read_frame(shown.store, f"{_territory_key(shown)}/zones.parquet", ["level", "code", "name"]),
    )
    rows = table.loc[
        (table["indicator"] == indicator) & (table["category"] == category), ["territory", "value", "unit", "quality"]
    ]
    both = zones[zones["level"] == level].merge(rows, "left", left_on="code", right_on="territory")
    columns = (
        f'"{name}": {both[name].to_json(orient="values")}' for name in ("code", "name", "value", "unit", "quality")
    )
    return Response("{" + ",".join(columns) + "}", media_type="application/json")


@lru_cache(maxsize=2)
def _trees(store: Store, key: str) -> np.ndarray:
    return read_frame(store, f"{key}/{TREES}", ["x", "y"]).to_numpy()


@lru_cache(maxsize=4)
def _features(store: Store, key: str) -> gpd.GeoDataFrame:
    return read_features(store, key)


def _findings(shown: Vintage, box: GeoBox) -> np.ndarray:
    """Draw the trees, and the outlines of the orchards or of the places to check."""
    canvas = np.zeros((*box.shape, 4), np.uint8)

    def pixels(places: np.ndarray) -> np.ndarray:
        return np.column_stack(~box.affine @ tuple(places.T)).clip(-1e6, 1e6).astype(np.int32)

    if shown.record["product"] == "orchards":
        trees = pixels(_trees(shown.store, shown.lineage["map"]))
        cols, rows = trees[((trees >= 0) & (trees < box.shape[::-1])).all(1)].T
        canvas[rows, cols] = 255
        canvas = cv2.dilate(canvas, np.ones((int(np.clip(1.2 / abs(box.affine.a), 1, 5)),) * 2, np.uint8))
    for (name, column, value), (colour, _) in MARKS.items():
        if key := shown.record.get("layers", {}).get(name):
            features = _features(shown.store, key)
            near = features.iloc[features.sindex.query(outline_of(box))]
            rings = shapely.get_rings(shapely.get_parts(near.geometry[near[column] == value].to_numpy()))
            cv2.polylines(
                canvas,
                [pixels(shapely.get_coordinates(ring)) for ring in rings],
                True,
                (*bytes.fromhex(colour[1:]), 255),
                2,
            )
    return canvas.transpose(2, 0, 1)


@router.get("/picture")
def picture(
    visitor: Signed,
    product: str,
    period: str,
    vintage: int,
    layer: Literal["imagery", "findings"],
    west: Metres,
    south: Metres,
    east: Metres,
    north: Metres,
    side: Annotated[int, Query(ge=16, le=2048)] = 1024,
) -> Response:
    """Return a PNG of the imagery, or of what the model found on it, with its own bounds in a header."""
    shown = visitor.vintage(product, period, vintage)
    visitor.require(product, confidential=layer == "findings" and not visitor.may_see_places(product))
    if west >= east or south >= north:
        raise HTTPException(422)
    plan = Plan.load(visitor.workspace, shown.lineage["plan"])
    box = pixels_for(plan, (west, south, east, north), side)
    if not 0 < len(tiles_under(plan, box)) <= _MOST_TILES:
        return Response(status_code=204)
    if layer == "imagery":
        colours = imagery_colours(plan, shown.lineage["map"], box)
    else:
        colours = class_colours(plan, shown.lineage, box) if product == "land_use" else _findings(shown, box)
    return Response(
        encoded(colours), headers={"X-Bounds": " ".join(map(str, outline_of(box).bounds))}, media_type="image/png"
    )
