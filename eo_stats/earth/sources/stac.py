"""Searching STAC: an API, a static catalogue, or a folder of downloaded scenes."""

import json
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from pathlib import Path

import requests
import shapely

from eo_stats.core.access import Access, is_remote
from eo_stats.core.errors import InputError, SourceError, first_cause
from eo_stats.core.outages import PASSING_STATUSES, OutageError, outages
from eo_stats.core.records import Metadata
from eo_stats.core.s3 import Bucket
from eo_stats.core.traffic import meter
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.settings import StacSource
from eo_stats.earth.sources.items import (
    IncompleteItemError,
    StacItem,
    day_of,
    footprint_of,
    read_document,
    resolve,
    scene_of,
)
from eo_stats.earth.sources.scenes import Scene, omission
from eo_stats.earth.sources.signing import Signer
from eo_stats.earth.sources.web import TIMEOUT, Web, retry_policy

# Earth Search fails on an answer above 6 MB, which 100 items can reach.
PAGE_SIZE = 50
MAX_ITEMS = 200_000


class Stac:
    """A STAC source."""

    def __init__(self, name: str, settings: StacSource) -> None:
        self._name = name
        self._settings = settings
        self._web = Web()
        self._known_collections: set[str] = set()
        self._bucket = Bucket(settings.s3_endpoint, settings.credentials, settings.requester_pays)

    def reader(self) -> Reader:
        """Return a reader that holds this source's credentials."""
        token_url = self._settings.token_url
        return Reader(Access(self._bucket, Signer(token_url) if token_url else None))

    def search(self, area: shapely.Geometry, start: date, end: date, bands: list[str]) -> list[Scene]:
        """Return every usable scene that touches an area in degrees, between two dates, each product once."""
        return self.sift(area, start, end, bands)[0]

    def sift(
        self, area: shapely.Geometry, start: date, end: date, bands: list[str]
    ) -> tuple[list[Scene], list[Metadata]]:
        """Search, and return the scenes with an `omission` record for each product that has no complete item."""
        scenes = []
        left_out = []
        for duplicates in self._products(area, start, end):
            try:
                scenes.append(self._best(duplicates, bands))
            except IncompleteItemError as error:
                item, base = duplicates[0]
                if not is_remote(base):
                    raise  # the user's own files can be repaired
                left_out.append(omission(item["id"], self._name, day_of(item), error.reason))
        return scenes, sorted(left_out, key=lambda scene: scene["id"])

    def _best(self, duplicates: list[tuple[StacItem, str]], bands: list[str]) -> Scene:
        """Return the first of a product's items that is complete, preferring one whose offset is known."""
        usable = []
        faults = []
        for item, base in duplicates:
            try:
                usable.append(scene_of(item, base, self._name, bands, requester_pays=self._settings.requester_pays))
            except InputError as error:
                faults.append(error)
        if not usable:
            raise faults[0]
        return min(usable, key=lambda scene: scene.offset_in_doubt)

    def _products(self, area: shapely.Geometry, start: date, end: date) -> list[list[tuple[StacItem, str]]]:
        """Return the items of each product, in the order of the collections."""
        settings = self._settings
        order = {collection: rank for rank, collection in enumerate(settings.collections)}
        url = self._link("search")
        found = outages.ride_out(url, lambda: self._query(url, area, start, end)) if url else self._static
        if url:
            self._require_collections({item.get("collection", "") for item, _ in found})
        products: dict[tuple[str, str], list[tuple[StacItem, str]]] = {}
        # Servers ignore conditions that they do not support, so each is checked again here.
        for item, base in sorted(found, key=lambda pair: order.get(pair[0].get("collection", ""), 0)):
            wanted = not order or item.get("collection", settings.collections[0]) in order
            if not wanted or item["id"] in settings.exclude:
                continue
            if str(start) <= day_of(item) <= str(end) and footprint_of(item).intersects(area):
                product = item["properties"].get("s2:product_uri") or item["id"]
                products.setdefault((product, day_of(item)), []).append((item, base))
        return list(products.values())

    def _require_collections(self, answered: set[str]) -> None:
        """Refuse a collection that the API lacks. Its search gives no item and no error, like an empty month."""

        def is_absent(response: requests.Response) -> bool:
            return response.status_code == 404

        self._known_collections |= answered
        listed_at = self._link("data")
        for name in self._settings.collections:
            if listed_at and name not in self._known_collections:
                if self._web.get(f"{listed_at.rstrip('/')}/{name}", is_absent):
                    raise InputError(
                        f"{self._settings.url} has no collection '{name}'. Correct sources.{self._name}.collections "
                        f"from the list at {listed_at}."
                    )
                self._known_collections.add(name)

    @cached_property
    def _landing_links(self) -> list[dict[str, str]]:
        url = self._settings.url
        return self._read(url).get("links", []) if url.startswith("http") else []

    def _link(self, relation: str) -> str | None:
        hrefs = (link["href"] for link in self._landing_links if link.get("rel") == relation)
        return next((resolve(href, self._settings.url) for href in hrefs), None)

    @cached_property
    def _static(self) -> list[tuple[StacItem, str]]:
        root = Path(self._settings.url)
        if is_remote(self._settings.url) or not root.is_dir():
            return list(self._walk(self._settings.url, set()))
        downloads = sorted(root.rglob("*_MTL.txt"))
        folders = {path.parent for path in downloads}
        documents = [path for path in sorted(root.rglob("*.json")) if path.parent not in folders]
        found = [(read_document(path), str(path)) for path in downloads + documents]
        items = [(item, path) for item, path in found if "assets" in item and "geometry" in item]
        if not items:
            raise InputError(f"{root} holds no STAC item and no Landsat _MTL.txt file. Check the path.")
        return items

    def _walk(self, href: str, seen: set[str]) -> Iterator[tuple[StacItem, str]]:
        seen.add(href)
        if len(seen) > MAX_ITEMS:
            raise InputError(f"{self._settings.url} has over {MAX_ITEMS:,} documents. Name a part of it.")
        document = self._read(href)
        if "geometry" in document:
            yield document, href
            return
        yield from ((item, href) for item in document.get("features", []))
        for link in document.get("links", []):
            if link.get("rel") in ("child", "item") and (target := resolve(link["href"], href)) not in seen:
                yield from self._walk(target, seen)

    def _read(self, href: str) -> StacItem:
        if not is_remote(href):
            return read_document(Path(href).resolve())
        if not href.startswith("s3://"):
            document = self._web.json(href)
            if not isinstance(document, dict) or not {"links", "features", "geometry"} & document.keys():
                raise InputError(f"{href} is not a STAC document. Check sources.{self._name}.url.")
            return document
        try:
            return json.loads(self._bucket.filesystem().cat_file(href))
        except Exception as error:  # s3fs lets botocore's own errors through
            raise SourceError(
                f"{href} could not be read: {first_cause(error)}. Check the source's credentials."
            ) from None

    def _query(self, url: str, area: shapely.Geometry, start: date, end: date) -> list[tuple[StacItem, str]]:
        from pystac_client import ItemSearch
        from pystac_client.exceptions import APIError
        from pystac_client.stac_api_io import StacApiIO

        size = PAGE_SIZE
        connection = StacApiIO(timeout=TIMEOUT, max_retries=retry_policy((429, 503)))
        connection.session.hooks["response"].append(meter.count)
        while True:
            search = ItemSearch(
                url,
                stac_io=connection,
                collections=self._settings.collections or None,
                bbox=area.bounds,
                datetime=f"{start}T00:00:00Z/{end}T23:59:59.999Z",
                limit=size,
            )
            try:
                return [(item, url) for item in _all_items(search.pages_as_dicts(), url)]
            except (APIError, ValueError) as error:
                # A page that is too heavy gives a 5xx, and one that is cut short is not JSON.
                status = getattr(error, "status_code", None) or 500
                if size == 1 or 400 <= status < 500:
                    fault = OutageError if isinstance(error, APIError) and status in PASSING_STATUSES else SourceError
                    raise fault(f"The search at {url} failed: {first_cause(error)}. Run again later.") from None
                size //= 2


def _all_items(pages: Iterator[StacItem], url: str) -> list[StacItem]:
    items: dict[tuple[str, str], StacItem] = {}
    expected = 0
    received = 0
    for page in pages:
        expected = expected or page.get("numberMatched") or page.get("context", {}).get("matched") or 0
        items |= {(item.get("collection", ""), item["id"]): item for item in page["features"]}
        received += len(page["features"])
        if max(received, expected) > MAX_ITEMS:
            raise InputError(f"{url} gives over {MAX_ITEMS:,} items for one month. Name the source's collections.")
    if len(items) < expected:
        raise SourceError(f"{url} announced {expected} items but gave {len(items)}. Run again later.")
    return list(items.values())
