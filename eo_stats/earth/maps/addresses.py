"""The one address of each vintage's map, and its item in the STAC catalogue."""

import pystac
from pystac.extensions.classification import Classification, ClassificationExtension

from eo_stats.core.errors import InputError
from eo_stats.core.local_files import scratch
from eo_stats.core.workspace import Workspace
from eo_stats.earth.maps.extracts import MapRequest, extract
from eo_stats.earth.maps.geotiff import write_geotiff
from eo_stats.earth.maps.layers import Extract
from eo_stats.earth.maps.tile_layers import VintageTiles
from eo_stats.earth.tiles.class_maps import CLASSES
from eo_stats.earth.tiles.stac_catalogue import add_map, describe, listed_map, place
from eo_stats.pipeline.product import Product
from eo_stats.publication.vintages import Vintage

_MADE_FROM = "eo_stats:made_from"


def keep_map(workspace: Workspace, product: Product, vintage: Vintage) -> str:
    """Return the key of a vintage's map, after writing and cataloguing it if that is still to be done.

    A class map is one COG, outside `published/`, since it may carry a register's declarations. A map of holdings
    or parcels is the GeoPackage of the vintage's confidential folder.
    """
    store = vintage.store
    tiles = VintageTiles(workspace, vintage)
    listed = listed_map(store, _name(vintage)).get(_MADE_FROM) == _origin(vintage)
    if not tiles.maps:
        key = _features_key(vintage)
        if not listed:
            asset = pystac.Asset(key, "Confidential", None, pystac.MediaType.GEOPACKAGE, ["data", "confidential"])
            add_map(tiles.plan, _item(product, tiles, asset))
        return key
    folder = f"maps/{vintage.product}/{vintage.period}/v{vintage.number}"
    key = f"{folder}/{CLASSES}"
    if not listed or not store.is_whole(folder):
        whole = extract(workspace, product, vintage, MapRequest())
        with scratch() as local:
            write_geotiff(whole, local / CLASSES)
            store.upload(local, folder)
        asset = pystac.Asset(key, whole.tags["title"], whole.tags["comment"], pystac.MediaType.COG, ["data"])
        item = _item(product, tiles, asset)
        place(item, tiles.plan, whole.box)
        ClassificationExtension.ext(asset, add_if_missing=True).classes = _classes(whole)
        add_map(tiles.plan, item)
    return key


def _name(vintage: Vintage) -> str:
    return f"{vintage.product}-{vintage.period}-v{vintage.number}"


def _item(product: Product, tiles: VintageTiles, asset: pystac.Asset) -> pystac.Item:
    vintage = tiles.vintage
    month = vintage.period
    properties = {
        "title": f"{product.presentation.subject.title}, {month}, vintage {vintage.number}",
        "eo_stats:vintage": vintage.number,
        "eo_stats:model": vintage.lineage["model"]["label"],
        "eo_stats:simulated": vintage.lineage["simulated"],
        _MADE_FROM: _origin(vintage),
    }
    item = describe(
        _name(vintage), tiles.plan, tiles.plan.outline.envelope, month.first_day, month.last_day, properties
    )
    item.add_asset("map", asset)
    return item


def _origin(vintage: Vintage) -> list[str]:
    """What tells two vintages of one number apart, as after a restore from a backup."""
    return [vintage.lineage["map"], vintage.record["published"]]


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
