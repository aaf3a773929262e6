"""The STAC catalogue of the images in the store, for QGIS and pystac."""

import json
import posixpath
from datetime import UTC, datetime, time

import pystac
import shapely

from eo_stats.core.parallel import prefetch_map
from eo_stats.core.store import Store
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.records import TileImage

ROOT = "stac"
_CATALOGUE = "catalog.json"


def catalogue(plan: Plan, tiles: dict[str, TileImage]) -> None:
    """Describe a run's tiles, with their quality records. Links are relative, so the store can be moved."""
    name = f"{plan.product}-{plan.period}"

    def describe(tile: str) -> None:
        metadata = tiles[tile]
        box = plan.grid.box(plan.tiles[tile])
        tile_outline = outline_in(outline_of(box), plan.grid.crs, LONLAT).simplify(1e-6)
        days = sorted(scene["acquired"] for scene in metadata["scenes"]) or [str(plan.period.last_day)]
        first, last = (datetime.combine(datetime.fromisoformat(day), time(), UTC) for day in (days[0], days[-1]))
        quality = {
            "eo_stats:coverage": metadata["seen"] / max(metadata["wanted"], 1),
            "eo_stats:month_coverage": metadata["fresh"] / max(metadata["wanted"], 1),
            "eo_stats:mean_clear_observations": metadata.get("mean_clear_observations"),
            "eo_stats:scenes": [scene["id"] for scene in metadata["scenes"]],
            "eo_stats:simulated": plan.workspace.settings.simulated,
        }
        item = pystac.Item(
            f"{name}-{tile}",
            shapely.geometry.mapping(tile_outline),
            list(tile_outline.bounds),
            last,
            quality,
            first,
            last,
        )
        item.ext.add("proj")
        named = {"code" if plan.grid.crs.startswith("EPSG:") else "wkt2": plan.grid.crs}
        item.ext.proj.apply(**named, shape=list(box.shape), transform=list(box.affine[:6]))  # type: ignore[arg-type]
        href = posixpath.relpath(metadata["key"], f"{ROOT}/{name}")
        item.add_asset("image", pystac.Asset(href, media_type=pystac.MediaType.COG, roles=["data"]))
        _write(plan.store, f"{name}/{tile}.json", item, [("parent", f"./{_CATALOGUE}"), ("root", f"../{_CATALOGUE}")])

    list(prefetch_map(describe, tiles, plan.store.threads))
    links = [("root", f"../{_CATALOGUE}"), *(("item", f"./{tile}.json") for tile in tiles)]
    _write(
        plan.store, f"{name}/{_CATALOGUE}", pystac.Catalog(name, f"Imagery for {plan.product}, {plan.period}"), links
    )
    runs = [
        folder
        for folder in plan.store.sizes(ROOT)
        if folder != _CATALOGUE and plan.store.has(f"{ROOT}/{folder}/{_CATALOGUE}")
    ]
    links = [("root", f"./{_CATALOGUE}"), *(("child", f"./{folder}/{_CATALOGUE}") for folder in runs)]
    _write(plan.store, _CATALOGUE, pystac.Catalog("eo-stats", f"Imagery of {plan.workspace.settings.name}"), links)


def _write(store: Store, name: str, document: pystac.STACObject, links: list[tuple[str, str]]) -> None:
    record = document.to_dict(include_self_link=False, transform_hrefs=False)
    record["links"] = [{"rel": relation, "href": href, "type": "application/json"} for relation, href in links]
    store.write_bytes(f"{ROOT}/{name}", json.dumps(record).encode())
