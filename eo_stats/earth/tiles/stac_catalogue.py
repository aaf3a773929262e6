"""The STAC catalogue of the images and of the vintages' maps in the store, for QGIS and pystac."""

import json
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from itertools import compress
from typing import Any

import pystac
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import DamageError
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.store import Store
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import TileImage

ROOT = "stac"
_CATALOGUE = "catalog.json"
_MAPS = "maps"


def describe(
    name: str, plan: Plan, outline: shapely.Geometry, first: date, last: date, properties: dict[str, Any]
) -> pystac.Item:
    """Return an item without assets, given its outline in a run's CRS and its first and last days."""
    degrees = outline_in(outline, plan.grid.crs, LONLAT).simplify(1e-6)
    start, end = (datetime.combine(day, time(), UTC) for day in (first, last))
    return pystac.Item(name, shapely.geometry.mapping(degrees), list(degrees.bounds), end, properties, start, end)


def place(item: pystac.Item, plan: Plan, box: GeoBox) -> None:
    """Give an item the CRS and the pixel grid of its raster."""
    item.ext.add("proj")
    named = {"code" if plan.grid.crs.startswith("EPSG:") else "wkt2": plan.grid.crs}
    item.ext.proj.apply(**named, shape=list(box.shape), transform=list(box.affine[:6]))  # type: ignore[arg-type]


def catalogue(plan: Plan, tiles: dict[str, TileImage]) -> None:
    """Describe a run's tiles, with their quality records."""
    name = f"{plan.product}-{plan.period}"

    def add(tile: str) -> None:
        metadata = tiles[tile]
        box = plan.grid.box(plan.tiles[tile])
        days = [datetime.fromisoformat(scene["acquired"]).date() for scene in metadata["scenes"]]
        days = days or [plan.period.last_day]
        quality = {
            "eo_stats:coverage": metadata["seen"] / max(metadata["wanted"], 1),
            "eo_stats:month_coverage": metadata["fresh"] / max(metadata["wanted"], 1),
            "eo_stats:mean_clear_observations": metadata.get("mean_clear_observations"),
            "eo_stats:scenes": [scene["id"] for scene in metadata["scenes"]],
            "eo_stats:simulated": plan.workspace.settings.simulated,
        }
        item = describe(f"{name}-{tile}", plan, outline_of(box), min(days), max(days), quality)
        place(item, plan, box)
        item.add_asset("image", pystac.Asset(metadata["key"], media_type=pystac.MediaType.COG, roles=["data"]))
        _write_item(plan.store, name, f"{tile}.json", item)

    list(prefetch_map(add, tiles, plan.store.threads))
    _write_child(plan, name, f"Imagery for {plan.product}, {plan.period}", [f"{tile}.json" for tile in tiles])


def listed_map(store: Store, name: str) -> dict[str, Any]:
    """Return the properties of a map's item, given its id; none unless the item is whole and the catalogue lists it."""
    with suppress(DamageError, KeyError, ValueError):
        item, listing = (json.loads(store.read_bytes(f"{ROOT}/{_MAPS}/{own}")) for own in (f"{name}.json", _CATALOGUE))
        if any(link["href"] == f"./{name}.json" for link in listing["links"]):
            return item["properties"]
    return {}


def add_map(plan: Plan, item: pystac.Item) -> None:
    """List a vintage's map with all the others."""
    _write_item(plan.store, _MAPS, f"{item.id}.json", item)
    listed = None
    # Another run may add its own meanwhile. Whichever writes last has seen both.
    while (files := [name for name in plan.store.sizes(f"{ROOT}/{_MAPS}") if name != _CATALOGUE]) != listed:
        _write_child(plan, _MAPS, "The map of each vintage", files)
        listed = files


def _write_item(store: Store, folder: str, name: str, item: pystac.Item) -> None:
    """Write an item whose assets are keys of the store. Links are relative, so the store can be moved."""
    for asset in item.assets.values():
        asset.href = posixpath.relpath(asset.href, f"{ROOT}/{folder}")
    _write(store, f"{folder}/{name}", item, [("parent", f"./{_CATALOGUE}"), ("root", f"../{_CATALOGUE}")])


def _write_child(plan: Plan, name: str, description: str, items: Iterable[str]) -> None:
    """Write a folder's catalogue, then the root that lists every folder."""
    store = plan.store
    links = [("root", f"../{_CATALOGUE}"), *(("item", f"./{item}") for item in items)]
    _write(store, f"{name}/{_CATALOGUE}", pystac.Catalog(name, description), links)
    folders = [folder for folder in store.sizes(ROOT) if folder != _CATALOGUE]
    whole = prefetch_map(lambda folder: store.has(f"{ROOT}/{folder}/{_CATALOGUE}"), folders, store.threads)
    children = [("child", f"./{folder}/{_CATALOGUE}") for folder in compress(folders, whole)]
    root = pystac.Catalog("eo-stats", f"Imagery and maps of {plan.workspace.settings.name}")
    _write(store, _CATALOGUE, root, [("root", f"./{_CATALOGUE}"), *children])


def _write(store: Store, name: str, document: pystac.STACObject, links: list[tuple[str, str]]) -> None:
    record = document.to_dict(include_self_link=False, transform_hrefs=False)
    record["links"] = [{"rel": relation, "href": href, "type": "application/json"} for relation, href in links]
    store.write_bytes(f"{ROOT}/{name}", json.dumps(record).encode())
