"""The one address of each vintage's map, and its item in the STAC catalogue."""

import json
from contextlib import suppress

import pystac
from pystac.extensions.classification import Classification, ClassificationExtension

from eo_stats.core.errors import DamageError, InputError
from eo_stats.core.local_files import scratch
from eo_stats.core.workspace import Workspace
from eo_stats.earth.maps.extracts import MapRequest, extract
from eo_stats.earth.maps.geotiff import write_geotiff
from eo_stats.earth.maps.layers import Extract
from eo_stats.earth.maps.tile_layers import VintageTiles
from eo_stats.earth.tiles.class_maps import CLASSES
from eo_stats.earth.tiles.stac_catalogue import add_map, describe, map_item_key, place
from eo_stats.pipeline.product import Product
from eo_stats.publication.vintages import Vintage

_MADE_FROM = "eo_stats:made_from"


def keep_map(workspace: Workspace, product: Product, vintage: Vintage) -> str:
    """Return the key of a vintage's map, after writing and cataloguing it if that is still to be done.

    A class map is one COG, outside `published/`, since it may carry a register's declarations. A map of holdings
    or parcels is the GeoPackage of the vintage's confidential folder.
    """
    store = vintage.store
    name = f"{vintage.product}-{vintage.period}-v{vintage.number}"
    tiles = VintageTiles(workspace, vintage)
    plan = tiles.plan
    whole = extract(workspace, product, vintage, MapRequest()) if tiles.maps else None
    if whole:
        folder = f"maps/{vintage.product}/{vintage.period}/v{vintage.number}"
        key = f"{folder}/{CLASSES}"
        if _made_from(vintage, name) != _origin(vintage) or not store.is_whole(folder):
            with scratch() as local:
                write_geotiff(whole, local / CLASSES)
                store.upload(local, folder)
        asset = pystac.Asset(key, whole.tags["title"], whole.tags["comment"], pystac.MediaType.COG, ["data"])
    else:
        key = _features_key(vintage)
        asset = pystac.Asset(key, "Confidential", None, pystac.MediaType.GEOPACKAGE, ["data", "confidential"])
    properties = {
        "title": f"{product.presentation.subject.title}, {vintage.period}, vintage {vintage.number}",
        "eo_stats:vintage": vintage.number,
        "eo_stats:model": vintage.lineage["model"]["label"],
        "eo_stats:simulated": vintage.lineage["simulated"],
        "eo_stats:confidential": whole is None,
        _MADE_FROM: _origin(vintage),
    }
    item = describe(name, plan, plan.outline.envelope, vintage.period.first_day, vintage.period.last_day, properties)
    item.add_asset("map", asset)
    if whole:
        place(item, plan, whole.box)
        ClassificationExtension.ext(asset, add_if_missing=True).classes = _classes(whole)
    add_map(plan, item)
    return key


def _origin(vintage: Vintage) -> list[str]:
    """What tells two vintages of one number apart, as after a restore from a backup."""
    return [vintage.lineage["map"], vintage.record["published"]]


def _made_from(vintage: Vintage, name: str) -> list[str] | None:
    with suppress(DamageError, KeyError, ValueError):
        return json.loads(vintage.store.read_bytes(map_item_key(name)))["properties"][_MADE_FROM]
    return None


def _features_key(vintage: Vintage) -> str:
    name = f"{vintage.product}.gpkg"
    if name not in vintage.confidential_files:
        remedy = "Run `eo-stats withdraw`" if vintage.due else f"Run {vintage.period} again"
        raise InputError(f"Vintage {vintage.number} of {vintage.period} has no {name} in confidential/. {remedy}.")
    return f"{vintage.confidential_key}/{name}"


def _classes(whole: Extract) -> list[Classification]:
    return [
        Classification.create(entry.value, name=str(entry.value), title=entry.name, color_hint=entry.colour[1:].upper())
        for entry in whole.layer.legend
    ]
