"""What the map draws: the zones' outlines and values, and the imagery in view."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import TilePlanRecord
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.earth.views.previews import imagery_colours, pixels_for, tiles_under
from eo_stats.earth.views.zone_outlines import packed_outlines
from eo_stats.pipeline.product import product_named
from eo_stats.publication.quoting import INTERVAL, QUOTE, quoted
from eo_stats.publication.vintages import Vintage
from eo_stats.workbench.figures_page import table_of
from eo_stats.workbench.permissions import SignedIn
from eo_stats.workbench.rendering import encoded

router = APIRouter(prefix="/map")
# Beyond this many tiles in view, the imagery is drawn only once the user zooms in.
_MOST_TILES = 150
Metres = Annotated[float, Query(ge=-4e7, le=4e7)]


@router.get("/outlines")
def outlines(current_user: SignedIn, product: str, period: str, vintage: int, level: str) -> Response:
    """Return a level's outlines. See `packed_outlines`."""
    shown = current_user.vintage(product, period, vintage)
    return Response(packed_outlines(shown.store, _territory_key(shown), level), media_type="application/octet-stream")


def _territory_key(shown: Vintage) -> str:
    return shown.record.get("territory") or shown.store.record(shown.lineage["plan"], TilePlanRecord)["territory"]


@router.get("/values")
def values(
    current_user: SignedIn, product: str, period: str, vintage: int, level: str, indicator: str, category: str
) -> Response:
    """Return what may be quoted of a figure for each zone, in the order of the outlines."""
    shown = current_user.vintage(product, period, vintage)
    table = table_of(current_user, shown, level)
    zones = read_frame(shown.store, f"{_territory_key(shown)}/zones.parquet", ["level", "code", "name"])
    sent = ["value", "unit", "quality", QUOTE, "ci_low", "ci_high"]
    rows = quoted(table[(table["indicator"] == indicator) & (table["category"] == category)])[["territory", *sent]]
    # The page needs an interval only in place of a figure.
    rows.loc[rows[QUOTE] != INTERVAL, ["ci_low", "ci_high"]] = None
    both = zones[zones["level"] == level].merge(rows, "left", left_on="code", right_on="territory")
    columns = (f'"{name}": {both[name].to_json(orient="values")}' for name in ("code", "name", *sent))
    return Response("{" + ",".join(columns) + "}", media_type="application/json")


@router.get("/picture")
def picture(
    current_user: SignedIn,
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
    shown = current_user.vintage(product, period, vintage)
    current_user.require(product, confidential=layer == "findings" and not current_user.may_see_places(product))
    presentation = product_named(product).presentation
    if not isinstance(presentation, MapPresentation):
        raise HTTPException(404)
    if west >= east or south >= north:
        raise HTTPException(422)
    plan = Plan.load(current_user.workspace, shown.lineage["plan"])
    box = pixels_for(plan, (west, south, east, north), side)
    if not 0 < len(tiles_under(plan, box)) <= _MOST_TILES:
        return Response(status_code=204)
    if layer == "imagery":
        colours = imagery_colours(plan, shown.lineage["map"], box)
    else:
        colours = presentation.findings(plan, shown, box)
    return Response(
        encoded(colours), headers={"X-Bounds": " ".join(map(str, outline_of(box).bounds))}, media_type="image/png"
    )
