"""Small scenes, and local stand-ins for the services that misbehave as the real ones are reported to."""

import json
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import shapely
from affine import Affine
from rasterio.io import MemoryFile

from eo_stats.earth.geo.crs import LONLAT, outline_in
from tests.helpers import edit, invoke, write_raster
from tests.servers import Answer, file_answer

WEST, NORTH, SIDE = 600_000, 5_000_000, 64
CLEAR_QA = 21824


def scene(
    folder,
    name,
    bands,
    *,
    mask=None,
    day="2024-06-10",
    properties=None,
    west=WEST,
    north=NORTH,
    crs="EPSG:32631",
    side=SIDE,
):
    """Write a Sentinel-2 or Landsat scene whose bands are constants or arrays, and return its item's path."""
    landsat = name.startswith("L")
    size = 30 if landsat else 10
    place = {"west": west, "north": north, "crs": crs, "tiled": True, "compress": "deflate"}
    assets = {}
    for band, values in bands.items():
        values = np.broadcast_to(values, np.shape(values) or (side, side)).astype(np.uint16)
        write_raster(folder / name / f"{band}.tif", values, size=size * side / len(values), nodata=0, **place)
        assets[band] = {"href": f"{band}.tif"}
    kind, usual = (
        ("qa_pixel", np.full((side, side), CLEAR_QA, np.uint16))
        if landsat
        else ("scl", np.full((side // 2,) * 2, 4, np.uint8))
    )
    mask = usual if mask is None else mask.astype(usual.dtype)
    write_raster(folder / name / "mask.tif", mask, size=size * side / len(mask), **place)
    ground = outline_in(shapely.box(west, north - size * side, west + size * side, north), crs, LONLAT).simplify(1e-6)
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "geometry": shapely.geometry.mapping(ground),
        "bbox": ground.bounds,
        "properties": {
            "datetime": f"{day}T10:30:00Z",
            "platform": "sentinel-2a",
            "s2:processing_baseline": "02.14",
            **(properties or {}),
        },
        "assets": {**assets, kind: {"href": "mask.tif"}},
        "links": [],
    }
    path = folder / name / f"{name}.json"
    path.write_text(json.dumps(item))
    return path


def served(path, url, **fields):
    """Return a scene's item with addresses under a server's."""
    item = json.loads(path.read_text())
    for asset in item["assets"].values():
        asset["href"] = f"{url}{item['id']}/{asset['href']}"
    return item | fields


class Catalogue:
    """A STAC API. Like Earth Search, it ignores conditions, and offers a next page even after the last item."""

    def __init__(self, server, items, prefix="/stac", landing=None):
        self.url, self.items, self.heaviest, self.announced = server.url + prefix, items, 1000, None
        links = [{"rel": "search", "href": f"{self.url}/search", "method": "POST"}]
        page = (
            json.loads(landing.replace("https://earth-search.aws.element84.com/v1", self.url))
            if landing
            else {"links": links}
        )
        server.routes[prefix] = lambda _: page
        server.routes[f"{prefix}/search"] = self.search

    def search(self, request):
        start, limit = request.body.get("next", 0), request.body.get("limit", 10)
        if start and limit > self.heaviest:
            return Answer(b'{"message": "Internal server error"}', 500)
        features = self.items[start : start + limit]
        body = {**request.body, "next": start + limit}
        links = [{"rel": "next", "method": "POST", "href": f"{self.url}/search", "body": body, "merge": False}]
        return {
            "type": "FeatureCollection",
            "numberMatched": self.announced or len(self.items),
            "features": features,
            "links": links if features else [],
        }


class SignedFiles:
    """Planetary Computer's tokens, and a file server that honours only the newest."""

    def __init__(self, server, folder, seconds=2700):
        self.url, self.token_url, self.issued, self.valid = f"{server.url}/blob/", f"{server.url}/token", 0, None

        def token(_):
            self.issued += 1
            self.valid = f"SECRET{self.issued}"
            return {
                "token": f"se=1&sig={self.valid}",
                "msft:expiry": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(),
            }

        def file(request):
            signed = self.valid is not None and request.query.get("sig") == self.valid
            return file_answer(folder / request.path.removeprefix("/blob/"), request) if signed else Answer(status=403)

        server.routes |= {"/token": token, "/blob/": file}


def _served_types():
    """Return the fields of each type that IGN served at the end of 2026, the one with the code first."""
    types = {
        "BDTOPO_V3:batiment": ["nature", "cleabs"],
        "BDTOPO_V3:zone_de_vegetation": ["nature", "cleabs"],
        "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle": ["idu", "code_insee"],
        "CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment": ["type"],
        "LANDUSE.AGRICULTURE2025:parcelles_graphiques": ["code_cultu", "code_group", "num_ilot", "num_parcel"],
    }
    for year in range(2015, 2025):
        types[f"RPG.{year}:parcelles_graphiques"] = ["code_cultu", "code_group", "id_parcel"]
    for year in ("00", "06", "12", "18"):
        for area in ("FR", "DOM"):
            types[f"LANDCOVER.CLC{year}_{area}:clc{year}_{area.lower()}"] = [f"code_{year}"]
    for year in range(2017, 2027):
        if year >= 2025:
            kinds = {kind: ["code_insee", "nom_officiel"] for kind in ("commune", "departement", "region")}
            kinds["epci"] = ["code_siren", "nom_officiel"]
        else:
            old = year < 2021
            kinds = {
                "commune": ["insee_com", "nom_com" if year in (2017, 2019) else "nom", "insee_dep", "insee_reg"],
                "departement": ["insee_dep", "nom_dep" if old else "nom", "insee_reg"],
                "region": ["insee_reg", "nom_reg" if old else "nom"],
                "epci": ["code_epci", "nom_epci"] if old else ["code_siren", "nom"],
            }
        types |= {f"ADMINEXPRESS-COG.{year}:{kind}": fields for kind, fields in kinds.items()}
    return types


SERVED_TYPES = _served_types()


def wfs_error(text):
    report = f"<ows:Exception><ows:ExceptionText>{text}</ows:ExceptionText></ows:Exception>"
    return Answer(f'<ows:ExceptionReport xmlns:ows="urn:ows">{report}</ows:ExceptionReport>'.encode(), 400)


def wfs_schema(name, fields):
    kind = name.partition(":")[2]
    elements = "".join(f'<xsd:element name="{field}" type="xsd:string"/>' for field in fields)
    elements += '<xsd:element name="geom" type="gml:MultiSurfacePropertyType"/>'
    return Answer(
        '<?xml version="1.0" encoding="UTF-8"?><xsd:schema xmlns:xsd="http://www.w3.org/2001/XMLSchema">'
        f'<xsd:complexType name="{kind}Type"><xsd:complexContent><xsd:extension base="gml:AbstractFeatureType">'
        f"<xsd:sequence>{elements}</xsd:sequence></xsd:extension></xsd:complexContent></xsd:complexType>"
        f'<xsd:element name="{kind}" type="{kind}Type"/></xsd:schema>'.encode()
    )


class Geoplateforme:
    """IGN's WFS and WMS.

    `types` gives each feature type's properties and geometries, in degrees. `pictures` gives, for
    each layer, the ground that it covers in the CRS asked for, and its colour there, or what paints it
    from a transform and a shape.
    """

    def __init__(self, server, capabilities=None, unknown_type=None):
        self.url, self.types, self.pictures, self.most = server.url, {}, {}, 5000
        #: The ground that is pure white in a layer.
        self.roofs = {}
        self._capabilities = capabilities
        self._unknown = unknown_type or "<ows:ExceptionText>Feature type :TYPE_NOT_FOUND unknown</ows:ExceptionText>"
        #: Answers to give, one a request, before behaving.
        self.faults = {"wms": [], "wfs": []}
        server.routes |= {"/wfs": self.wfs, "/wms-r": self.wms}

    def wfs(self, request):
        query = request.query
        if self.faults["wfs"] and (fault := self.faults["wfs"].pop(0)):
            return fault
        name = query["TYPENAMES"]
        if name not in self.types:
            prefix = name.partition(":")[0]
            if not any(known.startswith(f"{prefix}:") for known in self.types):
                return wfs_error(f"Unknown namespace [{prefix}]")
            return Answer(self._unknown.encode(), 400)
        fields = list(self.types[name][0][0]) if self.types[name] else SERVED_TYPES.get(name, [])
        if query["REQUEST"] == "DescribeFeatureType":
            return wfs_schema(name, fields)
        if "SORTBY" in query and query["SORTBY"] not in fields:
            return wfs_error(f"Illegal property name: {query['SORTBY']} for feature type {name}")
        found = list(enumerate(self.types[name]))
        if "BBOX" in query:
            south, west, north, east = map(float, query["BBOX"].split(",")[:4])
            found = [pair for pair in found if pair[1][1].intersects(shapely.box(west, south, east, north))]
        if "CQL_FILTER" in query:
            field, value = re.fullmatch(r"(\w+)='(.*)'", query["CQL_FILTER"]).groups()
            found = [pair for pair in found if pair[1][0][field] == value]
        if "SORTBY" in query:
            found.sort(key=lambda pair: pair[1][0][query["SORTBY"]])
        page = found[int(query.get("STARTINDEX", 0)) :][: min(int(query["COUNT"]), self.most)]
        features = [
            {"type": "Feature", "id": f"f.{n}", "properties": p, "geometry": shapely.geometry.mapping(g)}
            for n, (p, g) in page
        ]
        return {"type": "FeatureCollection", "features": features, "numberMatched": len(found), "crs": None}

    def wms(self, request):
        query = request.query
        if query["REQUEST"] == "GetCapabilities":
            layers = "".join(f"<Layer><Name>{name}</Name></Layer>" for name in self.pictures)
            own = f'<W xmlns="http://www.opengis.net/wms"><Service><MaxWidth>500</MaxWidth></Service><Capability>{layers}</Capability></W>'
            return Answer((self._capabilities or own).encode())
        if self.faults["wms"] and (fault := self.faults["wms"].pop(0)):
            return fault
        width, height = int(query["WIDTH"]), int(query["HEIGHT"])
        if (
            query["LAYERS"] not in self.pictures
            or "STYLES" not in query
            or max(width, height) > (5010 if self._capabilities else 500)
        ):
            return unknown_layer(400)
        west, south, east, north = map(float, query["BBOX"].split(","))
        if query["CRS"] == "EPSG:3035":  # WMS 1.3.0 follows the CRS's own order, here northing first
            west, south, east, north = south, west, north, east
        transform = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
        ground, colour = self.pictures[query["LAYERS"]]
        x = west + transform.a * (np.arange(width) + 0.5)
        y = north + transform.e * (np.arange(height)[:, None] + 0.5)
        left, bottom, right, top = ground.bounds
        covered = (x > left) & (x < right) & (y > bottom) & (y < top)
        if query["LAYERS"] in self.roofs:
            covered &= ~shapely.contains_xy(self.roofs[query["LAYERS"]], x, y)
        painted = colour(transform, (height, width)) if callable(colour) else np.array(colour, np.uint8)[:, None, None]
        with MemoryFile() as file:
            with file.open(
                driver="GTiff",
                width=width,
                height=height,
                count=3,
                dtype="uint8",
                crs=query["CRS"],
                transform=transform,
                nodata=255,
                compress="deflate" if query.get("FORMAT_OPTIONS") == "compression:deflate" else None,
                zlevel=1,
            ) as picture:
                picture.write(np.where(covered, painted, np.uint8(255)))
            return Answer(file.read(), headers={"Content-Type": "image/geotiff"})


def initialised(tmp_path, server, code):
    """Return a new workspace whose every service is the local server."""
    home = tmp_path / "home"
    invoke("init", home, "--territory", code).ok()
    edit(
        home,
        "https://earth-search.aws.element84.com/v1",
        f"{server.url}/es",
        "https://planetarycomputer.microsoft.com/api/stac/v1",
        f"{server.url}/pc",
    )
    edit(home, "https://planetarycomputer.microsoft.com/api/sas/v1/token/landsat-c2-l2", f"{server.url}/token")
    edit(home, "[land_use]", f'[ign]\nurl = "{server.url}"\n\n[land_use]')
    return home


def unknown_layer(status):
    body = b'<ServiceExceptionReport><ServiceException code="LayerNotDefined">Layer unknown'
    body += b"</ServiceException></ServiceExceptionReport>"
    return Answer(body, status, {"Content-Type": "text/xml"})
