"""A made-up département of 10 ha that changes over the years, as the stand-ins for the open services give it."""

from functools import partial

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from huggingface_hub import constants
from rasterio.features import geometry_mask
from shapely import affinity

from eo_stats.earth.geo.crs import LONLAT, outline_in
from tests.earth.sources.fakes import SERVED_TYPES, Catalogue, Geoplateforme, SignedFiles, initialised, scene, served
from tests.servers import Answer

FAMILY = "ORTHOIMAGERY.ORTHOPHOTOS"
#: For each code: the legal CRS, a place on a corner of the squares that train the cadastre, and the scenes' CRSs.
PLACES = {
    "26": ("EPSG:2154", (850_048, 6_419_968), "EPSG:32631", "EPSG:32631"),
    "976": ("EPSG:4471", (515_968, 8_584_960), "EPSG:32738", "EPSG:32638"),
}
# Shapes are in metres from that place.
OUTLINE = shapely.box(-160, -160, 160, 160)
#: Wheat lies west of this line and forest east of it, in each June.
FOREST_EDGE = {2019: 0, 2024: 60, 2026: 120}
#: The orchard at each flight. The RPG of the next year declares it.
ORCHARD = {year: shapely.box(-128, 64, east, 104) for year, east in ((2018, -64), (2023, -32), (2025, 0))}
RECORDED = [shapely.box(x - 6, y - 6, x + 6, y + 6) for x in (-145, -40, 40, 145) for y in (-145, -40, 40, 145)]
#: Houses that the cadastre lacks, by the first flight that shows them.
UNRECORDED = {2023: shapely.box(10, -110, 22, -98), 2025: shapely.box(100, 90, 112, 102)}
_AROUND = OUTLINE.buffer(9000).envelope
_BANDS = ("blue", "green", "red", "swir16", "swir22")


def trees(year):
    west, south, east, north = ORCHARD[year].bounds
    return [shapely.Point(x, y).buffer(2) for x in np.arange(west + 4, east, 8) for y in np.arange(south + 4, north, 8)]


class Departement:
    """The services, and in `home` what `init` writes, with their addresses. Landsat alone has June 2019."""

    def __init__(self, server, folder, code):
        self.code = code
        #: Whether the orthophotos have noise, so that they weigh something.
        self.grainy = False
        self.crs, self._middle, sentinel_crs, landsat_crs = PLACES[code]
        self.ign = Geoplateforme(server)
        self._add_zones()
        self._add_land()
        self._add_flights()
        files = server.serve_folder("/files/", folder)
        sentinel = [self._scene(folder, f"S2A_{year}", year, sentinel_crs) for year in (2024, 2026)]
        landsat = self._scene(folder, "LC08_L2SP_197029_20190610_02_T1", 2019, landsat_crs)
        Catalogue(server, [served(path, files, collection="sentinel-2-c1-l2a") for path in sentinel], "/es")
        Catalogue(server, [served(landsat, SignedFiles(server, folder).url, collection="landsat-c2-l2")], "/pc")
        self.home = initialised(folder, server, code)

    def placed(self, shape):
        return affinity.translate(shape, *self._middle)

    def write(self, path, shapes):
        gpd.GeoDataFrame(geometry=list(map(self.placed, shapes)), crs=self.crs).to_file(path)
        return str(path)

    def _degrees(self, shape):
        return outline_in(self.placed(shape), self.crs, LONLAT).simplify(1e-8)

    def _add(self, name, *features):
        """Serve features, each a shape and then the values of the type's first fields."""
        self.ign.types[name] = [
            (
                dict.fromkeys(SERVED_TYPES[name], "") | dict(zip(SERVED_TYPES[name], values, strict=False)),
                self._degrees(shape),
            )
            for shape, *values in features
        ]

    def _add_zones(self):
        neighbour = affinity.translate(OUTLINE, 320)
        self._add("ADMINEXPRESS-COG.2025:departement", (neighbour, "07", "Beside"), (OUTLINE, self.code, "Ours"))
        for year in range(2017, 2027):
            self._add(
                f"ADMINEXPRESS-COG.{year}:commune",
                (shapely.box(-160, 0, 160, 160), f"{self.code}01", f"North in {year}"),
                (shapely.box(-160, -160, 160, 0), f"{self.code}02", f"South in {year}"),
                (neighbour, "07001", "Beside"),
            )
            self._add(f"ADMINEXPRESS-COG.{year}:epci", (OUTLINE, "200000001", f"Union in {year}"))

    def _add_land(self):
        wheat = shapely.clip_by_rect(_AROUND, -9999, -9999, 0, 9999)
        forest = _AROUND.difference(wheat)
        mainland = self.code == "26"
        self._add("LANDCOVER.CLC18_FR:clc18_fr", *[(wheat, "211")] * mainland)
        self._add("LANDCOVER.CLC18_DOM:clc18_dom", *[(wheat, "211")] * (not mainland))
        self._add("BDTOPO_V3:zone_de_vegetation", (forest, "Forêt fermée mixte" if mainland else "Mangrove", "1"))
        for name, flight in (("RPG.2019", 2018), ("RPG.2024", 2023), ("LANDUSE.AGRICULTURE2025", 2025)):
            self._add(
                f"{name}:parcelles_graphiques",
                (wheat.difference(ORCHARD[flight]), "BTH", "1", "1"),
                (ORCHARD[flight], "NOX", "22", "2"),
            )
        houses = [*RECORDED, *UNRECORDED.values()]
        self._add("BDTOPO_V3:batiment", *[(house, "Indifférenciée", f"B{n}") for n, house in enumerate(houses)])
        self._add("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:batiment", *[(house, "Bâtiment en dur") for house in RECORDED])
        parcels = [shapely.box(x, y, x + 80, y + 80) for x in range(-160, 160, 80) for y in range(-160, 160, 80)]
        self._add("CADASTRALPARCELS.PARCELLAIRE_EXPRESS:parcelle", *[(own, f"P{n}") for n, own in enumerate(parcels)])

    def _add_flights(self):
        """The last campaign has no layer of its own yet."""
        for year, graph, layer in (
            (2018, "GRAPHE.2016-2020", f"{FAMILY}2018"),
            (2023, "GRAPHE.2021-2023", f"{FAMILY}2023"),
            (2025, "GRAPHE-MOSAIQUAGE", f"HR.{FAMILY}"),
        ):
            flown = ({"pva": year, "date_vol": f"{year}-07-20Z"}, self._degrees(_AROUND))
            self.ign.types[f"{FAMILY}.{graph}:graphe_bdortho"] = [flown]
            self.ign.pictures[layer] = (self.placed(_AROUND), partial(self._paint, year))

    def _paint(self, year, transform, shape):
        houses = RECORDED + [house for built, house in UNRECORDED.items() if built <= year]
        picture = np.full((*shape, 3), (150, 140, 104), np.uint8)
        if self.grainy:
            picture += np.random.default_rng(0).integers(0, 8, picture.shape, np.uint8)
        for shapes, colour in ((trees(year), (40, 70, 36)), (houses, (196, 90, 70))):
            picture[geometry_mask([self.placed(shapely.MultiPolygon(shapes))], shape, transform, invert=True)] = colour
        return picture.transpose(2, 0, 1)

    def _scene(self, folder, name, year, crs):
        landsat = name.startswith("L")
        size, side = (30, 170) if landsat else (10, 512)
        west, _, _, north = np.round(outline_in(self.placed(OUTLINE), self.crs, crs).buffer(2400).bounds, -1)
        forest = outline_in(self.placed(shapely.box(FOREST_EDGE[year], -9000, 9000, 9000)), self.crs, crs)
        wooded = geometry_mask([forest], (side, side), Affine(size, 0, west, 0, -size, north), invert=True)
        reflectance = dict.fromkeys(_BANDS, np.where(wooded, 0.03, 0.15)) | {"nir08": np.full(wooded.shape, 0.3)}
        bands = {
            band: (values + 0.2) / 2.75e-5 if landsat else (values + 0.1) * 1e4 for band, values in reflectance.items()
        }
        properties = {"platform": "landsat-8"} if landsat else {"s2:processing_baseline": "05.10"}
        return scene(
            folder, name, bands, day=f"{year}-06-10", properties=properties, west=west, north=north, crs=crs, side=side
        )


def serve_hub(server, monkeypatch, cache, size=45_000_000):
    """Put the model hub on the local server, with an empty cache. Like the real one, it redirects to its files."""
    monkeypatch.setattr(constants, "ENDPOINT", f"{server.url}/hub")
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/hub/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    server.routes["/hub/"] = lambda _: Answer(status=302, headers={"Location": f"{server.url}/cdn?Signature=SECRET"})
    server.routes["/cdn"] = lambda _: Answer(b"0", 206, {"Content-Range": f"bytes 0-0/{size}"})
