"""The territory and its reporting zones, with their true areas."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from eo_stats.core.errors import InputError
from eo_stats.core.records import fingerprint
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, hectares, legal_crs, outline_in, recognise, require_metres
from eo_stats.earth.geo.grid import clipped, outline_of, polygonal
from eo_stats.earth.geo.point_index import holding_or_nearest
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.geo.vectors import find_column, in_crs, made_valid, require_in_place, require_polygons, text_column
from eo_stats.earth.settings import ZonesLayer, earth_settings, imagery_settings
from eo_stats.earth.sources.ign.insee_codes import territory_code
from eo_stats.earth.sources.layers import Layers
from eo_stats.estimation.table import TERRITORY, TOTAL
from eo_stats.publication.wording import OUTSIDE, PART

REST = "rest"
# Outlines from two sources never quite agree: a zone with less than this share inside is a neighbour.
_SLIVER = 0.01
# Ground outside every zone gets a row of its own above this share; below it, it joins the nearest zone.
_GAP = 0.001


@dataclass(frozen=True)
class Territory:
    """The area that the figures cover.

    Attributes:
        key: Where it is in the store.
        crs: That of the geometries, and of the product's grid.
        zones: One row a zone: `level`, `code`, `name`, `area_ha` and the part inside the territory.
            The territory itself is the first.
    """

    key: str
    crs: str
    zones: gpd.GeoDataFrame

    @classmethod
    def load(cls, store: Store, key: str) -> Territory:
        """Read what `prepare` stored."""
        return cls(key, store.output(key, dict[str, str]).metadata["crs"], read_features(store, f"{key}/zones.parquet"))

    @property
    def outline(self) -> shapely.Geometry:
        """The territory's own polygon."""
        return self.zones.geometry.iloc[0]

    @property
    def code(self) -> str:
        """The territory's code in the indicator table."""
        return self.zones["code"].iloc[0]

    @cached_property
    def identity(self) -> str:
        """Changes when the territory's outline does."""
        return fingerprint([self.crs, round(self.outline.area), np.round(self.outline.bounds).tolist()])

    @cached_property
    def shape(self) -> str:
        """Changes with any point of the outline, where `identity` lets a sample outlive a slight correction."""
        return fingerprint([self.crs, self.outline.wkb_hex])

    @cached_property
    def levels(self) -> dict[str, gpd.GeoDataFrame]:
        """The zones of each level, the territory first."""
        return {str(level): zones.reset_index(drop=True) for level, zones in self.zones.groupby("level", sort=False)}

    def zone_numbers(self, level: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the number of the zone at each place, or of the nearest zone.

        Args:
            level: A level of zones.
            x: Eastings in the territory's CRS.
            y: Northings.
        """
        zones = self.levels[level]
        if len(zones) == 1:
            return np.zeros(len(x), int)
        return holding_or_nearest(zones.geometry, shapely.points(x, y))

    def zone_codes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Return, for each level, the code of the zone at each place."""
        return {level: zones["code"].to_numpy()[self.zone_numbers(level, x, y)] for level, zones in self.levels.items()}

    @cached_property
    def nesting(self) -> pd.DataFrame:
        """For each of the finest zones, the zone of every level that its middle lies in."""
        finest = max(self.levels.values(), key=len)
        return pd.DataFrame(self.zone_codes(*shapely.get_coordinates(finest.representative_point().to_numpy()).T))

    def inside(self, box: GeoBox) -> np.ndarray:
        """Return which pixels have their centre in the territory."""
        return self._burn(TERRITORY, box) >= 0

    def zone_raster(self, level: str, box: GeoBox, inside: np.ndarray) -> np.ndarray:
        """Return the zone number of each pixel that is inside the territory."""
        numbers = self._burn(level, box)
        rows, cols = np.nonzero(inside & (numbers < 0))
        if len(rows):
            numbers[rows, cols] = self.zone_numbers(level, *(box.affine @ (cols + 0.5, rows + 0.5)))
        return numbers

    def _burn(self, level: str, box: GeoBox) -> np.ndarray:
        zones = self.levels[level]
        extent = outline_of(box).buffer(abs(box.affine.a), join_style="mitre")
        near = zones.sindex.query(extent, "intersects")
        shapes = [(clipped(zones.geometry.iloc[number], extent), number) for number in near.tolist()]
        return rasterize(
            [pair for pair in shapes if not pair[0].is_empty], box.shape, -1, transform=box.affine, dtype="int32"
        )


def locate(workspace: Workspace, product: str, layers: Layers) -> tuple[shapely.Geometry, str]:
    """Return the outline of a product's territory, and the CRS that it is in, which is that of the product's grid."""
    settings = earth_settings(workspace)
    own = imagery_settings(workspace, product).territory or settings.territory
    assert own is not None
    features = layers.territory(own)
    require_polygons(features, own.file or f"The territory {own.code}")
    require_in_place(features, own.file or f"The territory {own.code}")
    degrees = in_crs(features, LONLAT).union_all()
    crs = recognise(settings.crs, "crs") if settings.crs else legal_crs(degrees)
    require_metres(crs, degrees, "crs")
    return polygonal(in_crs(features, crs).union_all()), crs


def prepare(workspace: Workspace, product: str, year: int) -> Territory:
    """Return a product's territory with the zones of a year, reading the layers only if they have changed."""
    settings = earth_settings(workspace)
    layers = Layers(workspace, year)
    own = imagery_settings(workspace, product).territory or settings.territory
    assert own is not None

    @cache
    def placed() -> tuple[shapely.Geometry, str]:
        return locate(workspace, product, layers)

    def near(layer: ZonesLayer) -> shapely.Geometry | None:
        return outline_in(*placed(), LONLAT) if layer.ign else None

    def build(folder: Path) -> dict[str, str]:
        outline, crs = placed()
        code = (own.code if own.file else territory_code(str(own.code))) or TOTAL
        whole = {"level": TERRITORY, "code": code, "name": settings.name, "area_ha": hectares(outline, crs)}
        parts = [gpd.GeoDataFrame([whole], geometry=[outline], crs=crs)]
        for level, layer in settings.zones.items():
            zones = _zones(layers.read(layer, near(layer), crs), layer, layers.name(layer), outline, crs)
            parts.append(zones.assign(level=level))
        pd.concat(parts, ignore_index=True).to_parquet(folder / "zones.parquet")
        return {"crs": crs}

    inputs = {
        "name": settings.name,
        "crs": settings.crs,
        "territory": layers.identity(own),
        "zones": [[level, layers.identity(layer, near(layer))] for level, layer in settings.zones.items()],
    }
    return Territory.load(workspace.store, workspace.store.step("territories", inputs, build, revision=1).key)


def _zones(
    features: gpd.GeoDataFrame, layer: ZonesLayer, owner: str, outline: shapely.Geometry, crs: str
) -> gpd.GeoDataFrame:
    """Return one polygon for each code, cut to the territory, so that the zones share all of it out."""
    require_polygons(features, owner)
    is_one = len(features) == 1 or len(features.columns) == 1
    if is_one and "code" not in layer.model_fields_set and not find_column(features, layer.code):
        features = features.assign(code=Path(owner).stem)  # one zone, as drawn by hand, needs no column
    advice = 'Name the column of the zones\' codes with code = "..." in the settings, or with --code for --zones.'
    codes = text_column(features, layer.code, owner, advice)
    name_column = layer.name or next(
        (name for name in ("name", "nom", "nom_officiel", "libelle") if find_column(features, name)), None
    )
    names = text_column(features, name_column, owner) if name_column else codes
    shapely.prepare(outline)
    zones = gpd.GeoDataFrame({"code": codes, "name": names}, geometry=features.geometry)
    zones = zones[shapely.intersects(outline, zones.geometry.to_numpy())]
    if (zones["code"] == "").any():
        raise InputError(f"{owner}: feature {(zones['code'] == '').idxmax() + 1} has no {layer.code}. Fill it in.")
    zones = (zones.dissolve("code").reset_index() if zones["code"].duplicated().any() else zones).sort_values("code")
    whole = zones.geometry.to_numpy()
    cut = np.array(
        [shape if outline.covers(shape) else polygonal(shape.intersection(outline)) for shape in whole], object
    )
    area = shapely.area(cut)
    kept = shapely.area(cut) / shapely.area(whole)
    # A reader must not take the figure of a part for that of the whole commune.
    zones = zones.assign(name=zones["name"].where(kept > 1 - _SLIVER, zones["name"] + PART))
    zones = made_valid(zones.set_geometry(cut, crs=crs)[(kept >= _SLIVER) | (area >= _GAP * outline.area)])
    if zones.empty:
        raise InputError(f"No zone of {owner} lies in the territory. Check the file and its CRS.")
    _refuse_overlaps(zones, owner)
    if zones.area.sum() < (1 - _GAP) * outline.area:
        rest = polygonal(outline.difference(zones.union_all()))
        zones = pd.concat([zones, gpd.GeoDataFrame([{"code": REST, "name": OUTSIDE}], geometry=[rest], crs=crs)])
    areas = hectares(zones.geometry.to_numpy(), crs)
    return zones.assign(area_ha=areas * hectares(outline, crs) / areas.sum())


def _refuse_overlaps(zones: gpd.GeoDataFrame, owner: str) -> None:
    shapes = zones.geometry.to_numpy()
    pairs = np.concatenate([zones.sindex.query(shapes, predicate) for predicate in ("overlaps", "contains")], axis=1)
    first, second = pairs[:, pairs[0] != pairs[1]]
    smaller = np.minimum(shapely.area(shapes[first]), shapely.area(shapes[second]))
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second])) / smaller
    if len(shared) and shared.max() > 0.05:
        one, other = (zones["code"].iloc[index[shared.argmax()]] for index in (first, second))
        raise InputError(
            f"{owner}: the zones {one} and {other} overlap, so an area would be counted twice. "
            "Correct them, or put them in separate levels."
        )
