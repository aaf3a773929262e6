"""Vector layers from the Géoplateforme's WFS, completely paged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import requests

from eo_stats.core import progress
from eo_stats.core.errors import DamageError, InputError, SourceError, listing
from eo_stats.core.local_files import scratch
from eo_stats.core.records import fingerprint
from eo_stats.core.store import Store
from eo_stats.core.traffic import meter
from eo_stats.earth.geo.crs import LONLAT
from eo_stats.earth.geo.vectors import made_valid
from eo_stats.earth.settings import IgnSettings
from eo_stats.earth.sources.ign.editions import FeatureType
from eo_stats.earth.sources.ign.geoparquet import write_batches
from eo_stats.earth.sources.web import BadAnswerError, Web

# The service cuts an answer at 5000 features, whatever is asked.
PAGE_SIZE = 5000
MAX_FEATURES = 5_000_000
Bounds = tuple[float, float, float, float]
Feature = dict[str, Any]

_FIXED = {"SERVICE": "WFS", "VERSION": "2.0.0"}
# GeoServer's words, then MapServer's. An edition's year is in the prefix, so a missing one is an unknown namespace.
_UNKNOWN = re.compile(r"Unknown namespace|Feature type .* unknown|Could not find type|Invalid typename")


class UnknownTypeError(SourceError):
    """The service has no layer of that name."""


@dataclass(frozen=True)
class Preview:
    """The first features of a download.

    Attributes:
        type_name: The layer's name at the service.
        features: Those that were asked for, in degrees.
        matched: The number of features in the whole download.
        size: The bytes of the whole download, if the other features weigh as much.
    """

    type_name: str
    features: gpd.GeoDataFrame
    matched: int
    size: float


class Wfs:
    """A client of the WFS. Pages are cached in the store until the last has come, so a failed download resumes."""

    def __init__(self, settings: IgnSettings, store: Store) -> None:
        self.url = f"{settings.url.rstrip('/')}/wfs/ows"
        self._store = store
        self._web = Web(settings.wfs_per_second)
        self._described: dict[str, dict[str, str]] = {}

    def edition(self, candidates: list[FeatureType]) -> FeatureType:
        """Return the first of some feature types that the service has, or raise an InputError if it has none."""
        for candidate in candidates:
            if self._fields(candidate.name):
                return candidate
        names = ", ".join(candidate.name for candidate in candidates)
        raise InputError(f"{self.url} has none of the layers [{names}]. Give this layer as a file.")

    def features(self, kind: FeatureType, bounds: Bounds) -> gpd.GeoDataFrame:
        """Return all features within bounds given in degrees."""
        with scratch() as folder:
            self.save(kind, folder / "features.parquet", bounds)
            return gpd.read_parquet(folder / "features.parquet")

    def save(self, kind: FeatureType, path: Path, bounds: Bounds | None = None, code: str | None = None) -> int:
        """Download features to a GeoParquet file.

        Args:
            kind: The feature type.
            path: The file to write.
            bounds: West, south, east and north, in degrees.
            code: Without bounds, the code of the feature to download.

        Returns:
            The number of features written.

        Raises:
            SourceError: If the service lacks the type, or does not give all the features that it announced.
            InputError: If the type lacks a field that is needed, or has more than `MAX_FEATURES` features there.
        """
        query = self._query(kind, bounds, code)
        frames = (self._frame(kind, page) for page in self._pages(query))
        if bounds is None:
            # CQL is GeoServer's own: another server ignores it, and gives every feature.
            frames = (frame[frame["code"] == code] for frame in frames)
        return write_batches(frames, path, LONLAT)

    def preview(self, kind: FeatureType, bounds: Bounds, count: int) -> Preview:
        """Make the first request of `save`, for only `count` features within bounds in degrees."""
        query = self._query(kind, bounds, None) | {"COUNT": count}
        before = meter.total
        page = self._page({**query, "STARTINDEX": 0})
        size = (meter.total - before).size
        matched = self._matched(query, page)
        features = page["features"]
        return Preview(kind.name, self._frame(kind, features), matched, size * matched / max(len(features), 1))

    def _query(self, kind: FeatureType, bounds: Bounds | None, code: str | None) -> dict[str, Any]:
        if not self._fields(kind.name):
            raise UnknownTypeError(f"{self.url} has no layer {kind.name}.")
        code_field = self._required(kind, kind.codes)
        for name in kind.required:
            self._required(kind, (name,))
        query: dict[str, Any] = {"TYPENAMES": kind.name, "COUNT": PAGE_SIZE}
        if key := self._field(kind, kind.keys):
            query["SORTBY"] = key
        if kind.fields:
            # Each server has its own name for the geometry, and refuses a name that it lacks.
            wanted = [
                field
                for field, schema_type in self._fields(kind.name).items()
                if field.lower() in kind.fields or schema_type.startswith("gml:")
            ]
            query["PROPERTYNAME"] = ",".join(wanted)
        if bounds is not None:
            west, south, east, north = bounds
            # This form of the CRS means latitude first; a swapped box would find nothing, silently.
            query["BBOX"] = f"{south},{west},{north},{east},urn:ogc:def:crs:EPSG::4326"
        else:
            query["CQL_FILTER"] = "{}='{}'".format(code_field, str(code).replace("'", "''"))
        return query

    def _fields(self, name: str) -> dict[str, str]:
        """Return a type's fields with their XML types; none if there is no such type.

        GetFeature would count a national table to say so.
        """

        def parse(response: requests.Response) -> dict[str, str]:
            self._require_no_exception(response, name)
            response.raise_for_status()
            try:
                schema = ElementTree.fromstring(response.content)
            except ElementTree.ParseError as error:
                raise BadAnswerError(f"its description of {name} is not XML ({error})") from None
            if schema.tag.rpartition("}")[2] != "schema":
                raise BadAnswerError(f"its description of {name} is not a schema")
            fields = schema.iterfind(".//{*}complexType//{*}element[@name]")
            return {field.attrib["name"]: field.get("type", "") for field in fields}

        if name not in self._described:
            # WFS 2.0.0 spells it TYPENAME for this request, and its corrigendum TYPENAMES.
            query = {**_FIXED, "REQUEST": "DescribeFeatureType", "TYPENAME": name, "TYPENAMES": name}
            try:
                self._described[name] = self._web.get(self.url, parse, query)
            except UnknownTypeError:
                self._described[name] = {}
        return self._described[name]

    def _field(self, kind: FeatureType, names: tuple[str, ...]) -> str | None:
        """Return the first of some fields that a type has, as the service spells it."""
        spelt = {field.lower(): field for field in self._fields(kind.name)}
        return next((spelt[name] for name in names if name in spelt), None)

    def _required(self, kind: FeatureType, names: tuple[str, ...]) -> str | None:
        found = self._field(kind, names)
        if names and found is None:
            raise InputError(
                f"{kind.name} has no field {' or '.join(names)} at {self.url}; it has "
                f"{listing(self._fields(kind.name), 25)}. Give this layer as a file."
            )
        return found

    def _frame(self, kind: FeatureType, page: list[Feature]) -> gpd.GeoDataFrame:
        copied = {"code": self._field(kind, kind.codes), "name": self._field(kind, kind.names)}
        if not page:
            return gpd.GeoDataFrame(dict.fromkeys(copied, np.array([], object)), geometry=[], crs=LONLAT)
        features = gpd.GeoDataFrame.from_features(page, LONLAT)
        for column, field in copied.items():
            if field and field not in features:
                raise SourceError(f"{self.url} gave features of {kind.name} without their {field}. Run again later.")
            features[column] = features[field] if field else ""
        return made_valid(features[features.geometry.notna()])

    def _matched(self, query: dict[str, Any], page: dict[str, Any]) -> int:
        """Return the number of features that a query matches, given its first page."""
        expected = page.get("numberMatched", page.get("totalFeatures"))
        if not isinstance(expected, int):
            # RESULTTYPE=hits is no way out: MapServer cuts that count at the size of a page.
            raise SourceError(f"{self.url} did not say how many features {query['TYPENAMES']} has. Run again later.")
        if expected > MAX_FEATURES:
            raise InputError(
                f"{query['TYPENAMES']} has {expected:,} features here; above {MAX_FEATURES:,}, give a file."
            )
        return expected

    def _pages(self, query: dict[str, Any]) -> Iterator[list[Feature]]:
        """Yield the features page by page, and fail after the last unless every one has come once."""
        page = self._page({**query, "STARTINDEX": 0})
        expected = self._matched(query, page)
        # The first page is in the name, so that pages of a layer that has since changed are not reused.
        folder = f"downloads/{fingerprint([self.url, query, expected, page['features'][-1:]])}"
        received = len(page["features"])
        cached = self._store.sizes(folder) if received < expected else {}
        hashes = [_hashes(page["features"])]
        yield page["features"]
        while received < expected:
            progress.doing(f"Downloading {query['TYPENAMES']}: {received:,} of {expected:,}")
            name = f"{received}.json"
            page = self._cached_page(f"{folder}/{name}") if name in cached else {}
            if not page:
                page = self._page({**query, "STARTINDEX": received})
                self._store.write(f"{folder}/{name}", page)
            if not page["features"]:
                break
            received += len(page["features"])
            hashes.append(_hashes(page["features"]))
            yield page["features"]
        self._store.discard(folder)
        distinct = len(np.unique(np.concatenate(hashes)))
        if distinct != expected or received != expected:
            raise SourceError(
                f"{self.url} announced {expected} features of {query['TYPENAMES']} but gave {distinct} "
                "distinct ones. Run again later."
            )

    def _cached_page(self, key: str) -> dict[str, Any]:
        try:
            return self._store.read(key)
        except DamageError:
            return {}

    def _page(self, query: dict[str, Any]) -> dict[str, Any]:
        def parse(response: requests.Response) -> dict[str, Any]:
            if response.content.lstrip().startswith(b"<"):
                self._require_no_exception(response, query["TYPENAMES"])
                raise BadAnswerError(f"status {response.status_code}")
            response.raise_for_status()
            page = response.json()
            if "features" not in page:
                raise BadAnswerError("the answer holds no features")
            return page

        fixed = {**_FIXED, "REQUEST": "GetFeature", "OUTPUTFORMAT": "application/json", "SRSNAME": LONLAT}
        return self._web.get(self.url, parse, fixed | query)

    def _require_no_exception(self, response: requests.Response, name: str) -> None:
        exception = re.search(r"ExceptionText>([^<]*)", response.text)
        if exception and _UNKNOWN.search(exception[1]):
            raise UnknownTypeError(f"{self.url} has no layer {name}.")
        if exception:
            raise BadAnswerError(exception[1].strip())


def _hashes(features: list[Feature]) -> np.ndarray:
    """Return 8 bytes for each feature, which tell it from the others."""
    return np.array([hash(str(feature.get("id") or fingerprint(feature))) for feature in features], np.int64)
