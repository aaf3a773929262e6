"""From a STAC item to a scene."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import numpy as np
import shapely

from eo_stats.core.access import Access, is_remote
from eo_stats.core.errors import InputError, listing
from eo_stats.earth.geo.bands import SENTINEL_2
from eo_stats.earth.sources import landsat, sentinel2
from eo_stats.earth.sources.scenes import Asset, Scene

StacItem = dict[str, Any]


class IncompleteItemError(InputError):
    """A STAC item lacks a file that every product of its kind has. `reason` is the short form, for the lineage."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def resolve(href: str, base: str) -> str:
    """Return the absolute address of a link in the document at `base`.

    Raises:
        InputError: If a remote document links to anything but an HTTP or S3 address.
    """
    if not is_remote(base):
        return href if is_remote(href) else os.path.normpath(Path(base).parent / href.removeprefix("file://"))
    if base.startswith("s3://") and not urlsplit(href).scheme:
        return "s3" + urljoin("http" + base.removeprefix("s3"), href).removeprefix("http")
    address = urljoin(base, href)
    if not is_remote(address):
        raise InputError(f"{base} links to '{href}', which is not an HTTP or S3 address. It was not followed.")
    return address


def read_document(path: Path) -> StacItem:
    """Read a local STAC document, or describe a Landsat download from its `_MTL` file.

    A JSON list of items is returned as an item collection.

    Raises:
        InputError: If the file is missing, or is not a STAC document.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.stem.endswith("_MTL"):
        return landsat.item_of_download(path)
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Give a STAC item, or a Landsat _MTL file.") from None
    if isinstance(document, list) and all(isinstance(item, dict) for item in document):
        return {"features": document}
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a STAC document. Give an item, a collection of items or a catalogue.")
    return document


def _datetime_of(item: StacItem) -> str:
    properties = item.get("properties") or {}
    timestamp = properties.get("datetime") or properties.get("end_datetime")
    if not timestamp:
        raise InputError(f"The item {item.get('id')} has no datetime. Add one.")
    if not isinstance(timestamp, str):
        raise InputError(f"The item {item.get('id')} has the datetime {timestamp}. Write it as 2024-06-17T10:30:00Z.")
    return timestamp


def day_of(item: StacItem) -> str:
    """Return the day of an item, as `2024-06-17`."""
    return _datetime_of(item)[:10]


def footprint_of(item: StacItem) -> shapely.Geometry:
    """Return the footprint of an item, in degrees."""
    if not item.get("geometry"):
        raise InputError(f"The item {item.get('id')} has no geometry. Add its footprint.")
    with suppress(AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        footprint = shapely.geometry.shape(item["geometry"])
        if np.isfinite(shapely.get_coordinates(footprint)).all():
            return shapely.make_valid(footprint)
    raise InputError(f"The geometry of the item {item.get('id')} is not valid GeoJSON. Correct it.")


def scene_of(item: StacItem, base: str, source: str, bands: list[str], *, requester_pays: bool = False) -> Scene:
    """Describe an item as a scene.

    Args:
        item: A Sentinel-2 L2A or Landsat Collection 2 Level 2 item, from any provider.
        base: Where the item was read, for its relative links.
        source: The name of the source in the settings.
        bands: The bands to keep.
        requester_pays: Whether the user has agreed to pay for reading.

    Raises:
        IncompleteItemError: If the item lacks a band or a cloud mask that its kind of product has.
        InputError: If it is not such an item, or cannot give those bands.
    """
    if not isinstance(item.get("assets"), dict) or not {"id", "properties"} <= item.keys():
        raise InputError(f"{base} is not a STAC item: it lacks an id, properties or assets. Give an item's JSON file.")
    is_landsat = landsat.is_landsat(item)

    def entry(band: str) -> dict[str, Any] | None:
        keys = landsat.asset_keys(item, band) if is_landsat else sentinel2.asset_keys(band)
        return next((item["assets"][key] for key in keys if key in item["assets"]), None)

    mask_kind = "qa_pixel" if is_landsat else "scl"
    if entry(mask_kind) is None:
        reason = f"has no {mask_kind.upper()} cloud mask"
        message = (
            f"The item {item['id']} {reason}. Only Sentinel-2 L2A and Landsat "
            'Collection 2 Level 2 are read from STAC; other images can be a source of kind "folder".'
        )
        raise IncompleteItemError(message, reason) if _should_have(item, mask_kind) else InputError(message)
    files = {}
    for band in [*bands, mask_kind]:
        found = entry(band)
        if found is None or (band != mask_kind and band not in SENTINEL_2.values()):
            offered = listing((name for name in SENTINEL_2.values() if entry(name)), 15)
            reason = f"has no band '{band}'"
            message = f"The item {item['id']} {reason}; it has {offered}. Ask for those."
            raise IncompleteItemError(message, reason) if _should_have(item, band) else InputError(message)
        stated = (found.get("raster:bands") or [{}])[0]
        scale = stated.get("scale", found.get("raster:scale", 1.0))
        offset = stated.get("offset", found.get("raster:offset", 0.0))
        files[band] = replace(_asset(item, found, base, requester_pays), scale=scale, offset=offset)
    mask = replace(files.pop(mask_kind), scale=1.0, offset=0.0)
    footprint = footprint_of(item)
    cloud = item["properties"].get("eo:cloud_cover")
    return Scene(
        id=item["id"],
        source=source,
        sensor="landsat" if is_landsat else "sentinel-2",
        acquired=day_of(item),
        overpass=_overpass(item, footprint, is_landsat),
        outline=footprint.wkt,
        mask=mask,
        mask_kind=mask_kind,
        cloud_cover=cloud if isinstance(cloud, int | float) and cloud >= 0 else None,
        **(landsat if is_landsat else sentinel2).describe(item, files),
    )


def _should_have(item: StacItem, band: str) -> bool:
    """Tell a fault of one item from a band or a mask that no item of its kind has."""
    if landsat.is_landsat(item):
        return bool(landsat.asset_keys(item, band))
    names = f"{item['id']} {item.get('collection')} {item['properties'].get('s2:product_uri')}"
    return "l2a" in names.lower() and band in {"scl", *SENTINEL_2.values()}


def _overpass(item: StacItem, footprint: shapely.Geometry, is_landsat: bool) -> str:
    """Name a pass by its satellite and its local day: in the Pacific, a pass can straddle midnight UTC."""
    properties = item["properties"]
    timestamp = _datetime_of(item)
    try:
        local = datetime.fromisoformat(timestamp) + timedelta(hours=footprint.centroid.x / 15 * ("T" in timestamp))
    except ValueError:
        raise InputError(
            f"The item {item['id']} has the datetime '{timestamp}'. Write it as 2024-06-17T10:30:00Z."
        ) from None
    platform = properties.get("platform") or properties.get("eo:platform") or item["id"][: 4 if is_landsat else 3]
    return f"{'L' if is_landsat else 'S2'}{platform[-1].upper()}_{local:%Y-%m-%d}"


def _asset(item: StacItem, entry: dict[str, Any], base: str, requester_pays: bool) -> Asset:
    if not isinstance(entry.get("href"), str):
        raise InputError(f"An asset of the item {item['id']} has no href. Add its file's address.")
    href = resolve(entry["href"], base)
    if not is_remote(base):
        # A downloaded scene keeps its provider's addresses, with the files beside the item.
        beside = Path(base).with_name(Path(urlsplit(href).path).name)
        local = beside if is_remote(href) and beside.is_file() else Path(href)
        if not is_remote(href) and not local.is_file():
            raise InputError(f"{local}, named by the item {item['id']}, does not exist. Restore it.")
        if local.is_file():
            return Asset(str(local), version=Access().version(str(local)))
    paid = entry.get("storage:requester_pays", item["properties"].get("storage:requester_pays"))
    if href.startswith("s3://") and (paid or href.startswith("s3://usgs-landsat/")) and not requester_pays:
        raise InputError(
            f"Reading {item['id']} from {href.rsplit('/', 1)[0]} is charged to the reader. Use Planetary "
            "Computer, which is free, or set requester_pays = true and credentials on the source."
        )
    # A catalogue may hand out addresses that are already signed; those must not be stored.
    signed = any(mark in urlsplit(href).query.lower() for mark in ("sig=", "signature=", "token="))
    return Asset(href.partition("?")[0] if signed else href)
