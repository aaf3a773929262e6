"""IGN's BD ORTHO, dated by its flights: through WMS, or from delivered JPEG 2000 tiles."""

import re
from datetime import date
from pathlib import PurePath

import geopandas as gpd
import pandas as pd
import shapely

from eo_stats.core.errors import ConfigError, InputError
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import crs_of, outline_of
from eo_stats.earth.geo.rasters import RASTER_SUFFIXES, Reader
from eo_stats.earth.geo.vectors import text_column
from eo_stats.earth.settings import BdOrthoSource, IgnSettings
from eo_stats.earth.sources.ign.editions import FeatureType
from eo_stats.earth.sources.ign.wfs import UnknownTypeError
from eo_stats.earth.sources.ign.wms import Wms
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.sources.scenes import Asset, Scene, pick_bands

_FAMILY = "ORTHOIMAGERY.ORTHOPHOTOS"
_PAST_GRAPHS = ((2000, 2005), (2006, 2010), (2011, 2015), (2016, 2020), (2021, 2023))
_FIELDS = ("pva", "date_vol")
# Département, year, the north-west corner in km, and the projection.
_TILE = re.compile(r"(?P<place>\w{2,3}-(?P<year>\d{4})-\d{4}-\d{4})-(?P<projection>[A-Z0-9]+)-")
_BANDS = ("red", "green", "blue")


class BdOrtho:
    """A source of kind `bd-ortho`."""

    def __init__(self, name: str, settings: BdOrthoSource, ign: IgnSettings, layers: Layers) -> None:
        self._name = name
        self._settings = settings
        self._layers = layers
        self._wms = Wms(ign)

    def reader(self) -> Reader:
        """Return the reader of the tiles, or of the WMS."""
        return Reader(self._layers.access) if self._settings.tiles else self._wms

    def search(self, area: shapely.Geometry, start: date, end: date, bands: list[str]) -> list[Scene]:
        """Return a scene for each campaign, or each tile, whose last flight over the area lies within the dates."""
        flights = self._flights(area, start, end)
        if self._settings.tiles:
            return self._delivered(flights, area, start, end, bands)
        flights = flights[flights.intersects(area)]
        scenes = []
        for year, campaign in flights.groupby("year"):
            if str(start) <= campaign["day"].max() <= str(end):
                footprint = campaign.union_all()
                later = flights[(flights["year"] > year) & flights.intersects(footprint.buffer(-1e-4))]
                colour, infrared = self._layer_names(int(year), later.empty, "nir" in bands)
                assets = _assets(Asset(self._wms.href(colour)), Asset(self._wms.href(infrared)))
                scenes.append(self._scene(f"BDORTHO_{year}", campaign, footprint.simplify(1e-4), assets, bands))
        return scenes

    def _layer_names(self, year: int, latest: bool, infrared: bool) -> tuple[str, str]:
        """Return a campaign's layers. A year's own layers come late; until then the latest imagery's serve."""
        choices = [(f"{_FAMILY}{year}", f"{_FAMILY}.IRC.{year}")]
        if latest and not self._settings.flights:
            choices.append((f"HR.{_FAMILY}", f"{_FAMILY}.IRC"))
        for choice in choices:
            if set(choice[: 1 + infrared]) <= self._wms.layers:
                return choice
        raise InputError(
            f"{self._wms.url} has no layer {' with '.join(choices[0][: 1 + infrared])} for the flights of {year}. "
            f"Download that year's tiles, and name them in sources.{self._name}.tiles."
        )

    def _delivered(
        self, flights: gpd.GeoDataFrame, area: shapely.Geometry, start: date, end: date, bands: list[str]
    ) -> list[Scene]:
        if "nir" in bands and not self._settings.infrared_tiles:
            raise ConfigError(f"The band nir needs IGN's IRC delivery. Set sources.{self._name}.infrared_tiles.")
        infrared = self._tiles(str(self._settings.infrared_tiles)) if "nir" in bands else {}
        scenes = []
        with self.reader() as reader:
            for tile_id, tile in self._tiles(str(self._settings.tiles)).items():
                year = int(tile_id.split("-")[1])
                if not start.year <= year <= end.year:
                    continue
                box = reader.box(tile.href, "EPSG:2154" if "-LA93-" in tile.href else None)
                footprint = outline_in(outline_of(box), crs_of(box), LONLAT)
                if not footprint.intersects(area):
                    continue
                campaign = flights[(flights["year"] == year) & flights.intersects(footprint)]
                if campaign.empty:
                    raise InputError(
                        f"No flight of {year} is known over {tile.href}. Name the delivery's mosaic graph, "
                        f"with its date_vol column, in sources.{self._name}.flights."
                    )
                if str(start) <= campaign["day"].max() <= str(end):
                    assets = _assets(tile, infrared.get(tile_id))
                    scenes.append(
                        self._scene(PurePath(tile.href).stem, campaign, footprint, assets, bands, crs_of(box))
                    )
        return scenes

    def _tiles(self, pattern: str) -> dict[str, Asset]:
        tiles: dict[str, Asset] = {}
        for href, version in self._layers.access.find(pattern, RASTER_SUFFIXES).items():
            parts = _TILE.match(PurePath(href).name)
            if parts is None:
                raise InputError(
                    f"{href} is not named as BD ORTHO tiles are (95-2024-0595-6890-LA93-0M20-E080.jp2). "
                    'Move it away, or use a source of kind "orthophotos".'
                )
            if parts["place"] in tiles:
                raise InputError(
                    f"{href} and {tiles[parts['place']].href} are the same tile. Keep the colour (RVB) and "
                    "infrared (IRC) deliveries in separate folders."
                )
            tiles[parts["place"]] = Asset(href, version=version)
        return tiles

    def _scene(
        self,
        name: str,
        campaign: pd.DataFrame,
        footprint: shapely.Geometry,
        assets: dict[str, Asset],
        bands: list[str],
        crs: str | None = None,
    ) -> Scene:
        first = campaign["day"].min()
        last = campaign["day"].max()
        return Scene(
            id=name,
            source=self._name,
            sensor="aerial",
            acquired=last,
            outline=footprint.wkt,
            assets=pick_bands(assets, bands, name, self._name),
            overpass=f"BDORTHO_{campaign['year'].max()}",
            mask_kind="white",
            crs=crs,
            note=f"flown from {first} to {last}" if first != last else "",
        )

    def _flights(self, area: shapely.Geometry, start: date, end: date) -> gpd.GeoDataFrame:
        """Return the mosaic graph's polygons, with their `day` and `year`."""
        if self._settings.flights:
            owner = self._layers.name(self._settings.flights)
            parts = [self._layers.read(self._settings.flights, area, LONLAT)]
        else:
            owner = "IGN's mosaic graph"
            # Today's graph changes as campaigns come out, so it is never cached.
            today = FeatureType(f"{_FAMILY}.GRAPHE-MOSAIQUAGE:graphe_bdortho", fields=_FIELDS)
            parts = [self._layers.wfs.features(today, area.bounds)]
            for first, last in _PAST_GRAPHS:
                if first <= end.year and last >= start.year:
                    past = FeatureType(f"{_FAMILY}.GRAPHE.{first}-{last}:graphe_bdortho", fields=_FIELDS)
                    try:
                        parts.append(self._layers.download(past, {"bounds": area.bounds}))
                    except UnknownTypeError:
                        continue  # a period's graph appears once its campaigns start to be replaced
        flights = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        texts = text_column(flights, "date_vol", owner) if len(flights) else pd.Series([], dtype=object)
        days = pd.to_datetime(texts.str[:10].str.replace("/", "-"), format="%Y-%m-%d", errors="coerce")
        days = days.fillna(pd.to_datetime(texts.str[:10], format="%d/%m/%Y", errors="coerce"))
        if days.isna().any():
            raise InputError(f"{owner}: date_vol '{texts[days.isna()].iloc[0]}' is not a date. Write it as 2024-08-22.")
        return flights.assign(day=days.dt.strftime("%Y-%m-%d"), year=days.dt.year)


def _assets(colour: Asset, infrared: Asset | None) -> dict[str, Asset]:
    assets = {band: Asset(colour.href, index, version=colour.version) for index, band in enumerate(_BANDS, 1)}
    return assets | ({"nir": infrared} if infrared else {})
