"""Vector layers from the Géoplateforme's WFS, completely paged."""

import re
from dataclasses import dataclass, field
from typing import Any

import geopandas as gpd
import requests

from eo_stats.core import progress
from eo_stats.core.crs import LONLAT
from eo_stats.core.errors import DamageError, InputError, SourceError
from eo_stats.core.settings import Ign
from eo_stats.core.store import Store, fingerprint
from eo_stats.core.vectors import mended
from eo_stats.sources.web import BadAnswerError, Web

# The service cuts an answer at 5000 features, whatever is asked.
PAGE_SIZE = 5000
MAX_FEATURES = 5_000_000
Bounds = tuple[float, float, float, float]

_FIRST_ADMIN_YEAR, _RENAMED_IN, _FIRST_RPG_YEAR = 2017, 2025, 2015
_ADMIN = {
    "communes": ("commune", "insee_com"),
    "epci": ("epci", "code_siren"),
    "departements": ("departement", "insee_dep"),
    "regions": ("region", "insee_reg"),
}


@dataclass(frozen=True)
class FeatureType:
    """A layer of the service.

    Attributes:
        name: Its name there.
        key: A field that differs on every feature, to page by; None for the server's own order.
        code: The field that is copied to `code`.
        fields: Those to ask for, if not all.
    """

    name: str
    key: str | None
    code: str | None = None
    fields: list[str] = field(default_factory=list)


def editions(layer: str, year: int, mainland: bool = True) -> list[FeatureType]:
    """Return the types that could give a layer as it was in a year, the best first.

    A year's edition comes out during or after that year, so the earlier ones follow it.
    """
    if layer in _ADMIN:
        kind, old_code = _ADMIN[layer]
        latest = max(year, _FIRST_ADMIN_YEAR)
        new_code = "code_siren" if layer == "epci" else "code_insee"
        codes = {y: new_code if y >= _RENAMED_IN else old_code for y in range(latest, latest - 3, -1)}
        return [FeatureType(f"ADMINEXPRESS-COG.{y}:{kind}", code, code) for y, code in codes.items()]
    if layer == "rpg":
        if year < _FIRST_RPG_YEAR:
            raise InputError(f"IGN's RPG gives crop codes from {_FIRST_RPG_YEAR} on. For {year}, give a file.")
        return [
            FeatureType(f"RPG.{y}:parcelles_graphiques", "id_parcel", "code_cultu") for y in range(year, year - 4, -1)
        ]
    if layer == "corine":
        area = "FR" if mainland else "DOM"
        years = [f"{y % 100:02d}" for y in (2018, 2012, 2006, 2000, 1990) if y <= year]
        return [FeatureType(f"LANDCOVER.CLC{y}_{area}:clc{y}_{area.lower()}", None, f"code_{y}") for y in years]
    return [
        {
            "buildings": FeatureType("BDTOPO_V3:batiment", "cleabs", "nature"),
            "vegetation": FeatureType("BDTOPO_V3:zone_de_vegetation", "cleabs", "nature"),
            "cadastre_buildings": FeatureType("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment", None),
            "parcels": FeatureType("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle", "idu", "idu"),
        }[layer]
    ]


class UnknownTypeError(SourceError):
    """The service has no layer of that name."""


class Wfs:
    """The WFS. Pages are kept in the store until the last has come, so a failed download resumes."""

    def __init__(self, settings: Ign, store: Store) -> None:
        self._url, self._store = f"{settings.url.rstrip('/')}/wfs/ows", store
        self._web = Web(settings.wfs_per_second)
        self._exists: dict[str, bool] = {}

    def edition(self, candidates: list[FeatureType]) -> FeatureType:
        """Return the first of the types that the service has."""
        for candidate in candidates:
            if candidate.name not in self._exists:
                try:
                    self._page({"TYPENAMES": candidate.name, "COUNT": 1})
                    self._exists[candidate.name] = True
                except UnknownTypeError:
                    self._exists[candidate.name] = False
            if self._exists[candidate.name]:
                return candidate
        names = ", ".join(candidate.name for candidate in candidates)
        raise InputError(f"{self._url} has none of the layers [{names}]. Give this layer as a file.")

    def features(self, kind: FeatureType, bounds: Bounds | None = None, code: str | None = None) -> gpd.GeoDataFrame:
        """Return all features within bounds given in degrees, or the one that has a code."""
        query: dict[str, Any] = {"TYPENAMES": kind.name, "COUNT": PAGE_SIZE}
        if kind.key:
            query["SORTBY"] = kind.key
        if kind.fields:
            query["PROPERTYNAME"] = ",".join(kind.fields)
        if bounds is not None:
            west, south, east, north = bounds
            # This form of the CRS means latitude first; a swapped box would find nothing, silently.
            query["BBOX"] = f"{south},{west},{north},{east},urn:ogc:def:crs:EPSG::4326"
        else:
            query["CQL_FILTER"] = "{}='{}'".format(kind.code, str(code).replace("'", "''"))
        found = self._all(query)
        features = gpd.GeoDataFrame.from_features(found, LONLAT) if found else gpd.GeoDataFrame(geometry=[], crs=LONLAT)
        for column, origins in (
            ("code", [kind.code]),
            ("name", ["nom_officiel", "nom", "nom_com", "nom_dep", "nom_epci"]),
        ):
            origin = next((name for name in origins if name in features), None)
            features[column] = features[origin] if origin else ""
        return mended(features[features.geometry.notna()])

    def _all(self, query: dict[str, Any]) -> list[dict[str, Any]]:
        page = self._page({**query, "STARTINDEX": 0})
        expected, features = page.get("numberMatched", page.get("totalFeatures")), list(page["features"])
        if not isinstance(expected, int):
            raise SourceError(f"{self._url} did not say how many features {query['TYPENAMES']} has. Run again later.")
        if expected > MAX_FEATURES:
            raise InputError(
                f"{query['TYPENAMES']} has {expected:,} features here; above {MAX_FEATURES:,}, give a file."
            )
        # The first page is in the name, so that pages of a layer that has since changed are not reused.
        folder = f"downloads/{fingerprint([self._url, query, expected, features[-1:]])}"
        kept = self._store.sizes(folder) if len(features) < expected else {}
        while len(features) < expected and page["features"]:
            progress.doing(f"Downloading {query['TYPENAMES']}: {len(features):,} of {expected:,}")
            name = f"{len(features)}.json"
            page = self._kept_page(f"{folder}/{name}") if name in kept else {}
            if not page:
                page = self._page({**query, "STARTINDEX": len(features)})
                self._store.write(f"{folder}/{name}", page)
            features += page["features"]
        self._store.discard(folder)
        distinct = len({feature.get("id") or fingerprint(feature) for feature in features})
        if distinct != expected or len(features) != expected:
            raise SourceError(
                f"{self._url} announced {expected} features of {query['TYPENAMES']} but gave {distinct} "
                "distinct ones. Run again later."
            )
        return features

    def _kept_page(self, key: str) -> dict[str, Any]:
        try:
            return self._store.read(key)
        except DamageError:
            return {}

    def _page(self, query: dict[str, Any]) -> dict[str, Any]:
        def parse(response: requests.Response) -> dict[str, Any]:
            if response.content.lstrip().startswith(b"<"):
                said = re.search(r"ExceptionText>([^<]*)", response.text)
                if said and re.search(r"Feature type .* unknown", said[1]):
                    raise UnknownTypeError(f"{self._url} has no layer {query['TYPENAMES']}.")
                raise BadAnswerError(said[1].strip() if said else f"status {response.status_code}")
            response.raise_for_status()
            page = response.json()
            if "features" not in page:
                raise BadAnswerError("the answer holds no features")
            return page

        fixed = {"SERVICE": "WFS", "VERSION": "2.0.0", "REQUEST": "GetFeature", "OUTPUTFORMAT": "application/json"}
        return self._web.get(self._url, parse, {**fixed, "SRSNAME": LONLAT, **query})
