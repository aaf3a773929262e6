"""Choosing a vintage's layer and the ground that it covers, as commands and notebooks ask for them."""

import math
from dataclasses import dataclass

import pandas as pd
import shapely

from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.maps.change_layer import change_layer
from eo_stats.earth.maps.feature_layer import FeatureProduct, feature_layer
from eo_stats.earth.maps.layers import Extract, Layer
from eo_stats.earth.maps.tile_layers import VintageTiles, class_layer, composite_layer, confidence_layer
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.pipeline.product import Product
from eo_stats.publication.captions import Captions, printable
from eo_stats.publication.selection import zone_named
from eo_stats.publication.vintages import Vintage

type Bounds = tuple[float, float, float, float]
LAYERS = ("classes", "confidence", "change", "composite")
_CONFIDENTIAL = ("Confidential: not for publication.", "Confidentiel : ne pas diffuser.")


@dataclass(frozen=True)
class MapRequest:
    """What is asked of a vintage's map.

    Attributes:
        layer: One of `LAYERS`.
        language: That of its names.
        since: For change, the month to start from.
        zone: The code or the name of the zone to keep to.
        level: That zone's level, if several have its code.
        bounds: West, south, east and north, in the map's CRS.
        confidential: Whether a map of holdings or parcels may be given.
    """

    layer: str = "classes"
    language: str = "en"
    since: Month | None = None
    zone: str | None = None
    level: str | None = None
    bounds: Bounds | None = None
    confidential: bool = False


def map_presentation(product: Product) -> MapPresentation:
    """Return the presentation of a product that must have maps."""
    if not isinstance(product.presentation, MapPresentation):
        raise InputError(f"The {product.name} product has no map. Name a product of imagery.")
    return product.presentation


def require_allowed(product: Product, request: MapRequest) -> None:
    """Refuse a map that shows holdings or parcels to whoever has not asked for confidential data."""
    if map_presentation(product).subject.protected and request.layer == "classes" and not request.confidential:
        raise InputError(
            f"The map of {product.name} shows single holdings or parcels, and is confidential. If you may see it, "
            "add --confidential, or confidential=True in Python. The composite layer shows none."
        )


def _layer(product: Product, tiles: VintageTiles, request: MapRequest, say: Captions) -> Layer:
    if request.layer not in LAYERS:
        raise InputError(f"There is no layer '{request.layer}'. {suggest(request.layer, LAYERS)}")
    if request.since and request.layer != "change":
        raise InputError(f"The {request.layer} layer has no month to start from. Leave it out, or choose change.")
    if request.layer == "composite":
        return composite_layer(tiles, say)
    if isinstance(product, FeatureProduct):
        if request.layer != "classes":
            raise InputError(f"The {product.name} product has no {request.layer} layer. Choose classes or composite.")
        return feature_layer(tiles, say, product)
    if request.layer == "change":
        return change_layer(tiles, say, request.since)
    return class_layer(tiles, say) if request.layer == "classes" else confidence_layer(tiles, say)


def _require_overlap(bounds: Bounds, zone: pd.Series, crs: str) -> None:
    ordered = len(bounds) == 4 and all(map(math.isfinite, bounds)) and bounds[0] < bounds[2] and bounds[1] < bounds[3]
    if not ordered or not shapely.box(*bounds).intersects(zone.geometry.envelope):
        raise InputError(
            f"The bounds {listing(bounds)} hold nothing of {zone['name']}. Give west, south, east and north in {crs}, "
            f"within {listing(map(round, zone.geometry.bounds))}."
        )


def extract(workspace: Workspace, product: Product, vintage: Vintage, request: MapRequest) -> Extract:
    """Return a layer of a vintage's map, with all that a reader must know of it in its metadata."""
    say = Captions(request.language)
    require_allowed(product, request)
    tiles = VintageTiles(workspace, vintage)
    layer = _layer(product, tiles, request, say)
    zone = zone_named(tiles.plan.territory.zones, request.zone, request.level)
    if request.bounds is not None:
        _require_overlap(request.bounds, zone, tiles.plan.grid.crs)
    warnings = [say.simulated([vintage]), say(_CONFIDENTIAL) if "confidential" in layer.details else ""]
    title = say(
        ("{subject}, {place}, {month}: {layer}", "{subject}, {place}, {month} : {layer}"),
        subject=say(product.presentation.subject.names),
        place=zone["name"],
        month=say.month(vintage.period),
        layer=layer.title,
    )
    tags = {
        "title": title + say((" (simulated data)", " (données simulées)")) * vintage.lineage["simulated"],
        "comment": " ".join(filter(None, [*warnings, layer.note])),
        "source": say.source([vintage]),
        "product": product.name,
        "layer": request.layer,
        "period": str(vintage.period),
        "month": say.month(vintage.period),
        "vintage": str(vintage.number),
        "territory": printable(zone["name"]),
        "model": vintage.lineage["model"]["label"],
        "simulated": str(vintage.lineage["simulated"]).lower(),
        "language": request.language,
        **layer.details,
    }
    return Extract(layer, zone.geometry, request.bounds, tags)
