"""What each holding, orchard or parcel contributes to the figures of each zone."""

import hashlib
from dataclasses import dataclass, field

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.grid import polygonal
from eo_stats.earth.geo.point_index import apart, holding_or_nearest
from eo_stats.publication.cells import UNIT
from eo_stats.publication.disclosure import Topic

# The square metres of one tree. Orchards whose trees cannot be counted weigh as if they had so many, and a smaller
# overlap is only a disagreement between two outlines.
TREE_AREA = 25
# Metres within which a gap between zones goes to the nearest one.
_REACH = 25

Contributions = list[tuple[Topic, pd.DataFrame]]


@dataclass
class Zonings:
    """The levels of zones of a new table, and those of other years that differ from them."""

    zones: gpd.GeoDataFrame
    _shapes: dict[str, gpd.GeoSeries] = field(default_factory=dict)
    #: The name of the zoning of each level of the new table.
    own: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.own = self.add(self.zones)

    def add(self, zones: gpd.GeoDataFrame) -> dict[str, str]:
        """Return the name of each level's zoning. A zone that reaches beyond the territory is left out of it."""
        names = {}
        for level, own in zones.to_crs(self.zones.crs).groupby("level", sort=False):
            shapes = own.geometry.set_axis(pd.Index(own["code"]))
            content = repr(list(shapes.index)).encode() + shapely.get_coordinates(shapes.to_numpy()).tobytes()
            name = names[str(level)] = f"{level} {hashlib.sha256(content).hexdigest()[:12]}"
            if name not in self._shapes:
                if zones is not self.zones:
                    shapes = shapes[shapes.within(self.zones.geometry.iloc[0].buffer(_REACH))]
                self._shapes[name] = shapes
        return names

    def _codes_at(self, name: str, points: np.ndarray) -> np.ndarray:
        zones = self._shapes[name]
        reach = None if name in self.own.values() else _REACH
        # The last entry serves the position -1.
        codes = np.array([*zones.index, ""], object)
        return codes[holding_or_nearest(zones, points, reach)]

    def locate(self, features: gpd.GeoDataFrame) -> pd.DataFrame:
        """Return features' columns, with the zones in which their representative points lie."""
        points = features.representative_point().to_numpy()
        codes = {name: self._codes_at(name, points) for name in self._shapes}
        return pd.DataFrame(features.drop(columns="geometry")).assign(**codes)

    def cut(self, features: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Return features in pieces that each lie in one zone of every zoning."""
        for zones in self._shapes.values():
            features = _split(features, zones.to_numpy())[0]
        return features

    def completed(self, contributions: pd.DataFrame, table: pd.DataFrame, amounts: list[str]) -> pd.DataFrame:
        """Add an empty contribution in each zone that has a figure and nothing to account for it."""
        filled = table[table["value"].fillna(0) != 0]
        for level, name in sorted(self.own.items(), key=lambda pair: -len(self._shapes[pair[1]])):
            zones = self._shapes[name]
            bare = zones[zones.index.isin(filled["territory"][filled["level"] == level])]
            bare = bare[~bare.index.isin(contributions[name])]
            if len(bare):
                empty = self.locate(gpd.GeoDataFrame(geometry=bare.to_numpy()))
                empty = empty.assign(**{UNIT: ""}, **dict.fromkeys(amounts, 0.0))
                empty = empty.reindex(columns=contributions.columns).astype(contributions.dtypes)
                contributions = pd.concat([contributions, empty], ignore_index=True)
        return contributions


def _split(features: gpd.GeoDataFrame, others: np.ndarray) -> tuple[gpd.GeoDataFrame, np.ndarray]:
    """Cut features along other shapes, which do not overlap. Also return the one that holds each piece, or -1."""
    shapes = features.geometry.to_numpy()
    other, shape = shapely.STRtree(shapes).query(others, "intersects")
    shapely.prepare(others)
    pieces = shapes[shape].copy()
    astride = ~shapely.contains(others[other], pieces)
    pieces[astride] = [polygonal(piece) for piece in shapely.intersection(pieces[astride], others[other[astride]])]
    areas = shapely.area(pieces)
    whole = shapely.area(shapes)
    kept = areas >= np.minimum(TREE_AREA, whole[shape] / 2)
    shape = shape[kept]
    other = other[kept]
    pieces = pieces[kept]
    short = np.flatnonzero(whole - np.bincount(shape, areas[kept], len(shapes)) > 1e-3)
    taken = pd.Series(pieces).groupby(shape).indices
    rests = [polygonal(shapes[n].difference(shapely.union_all(pieces[taken.get(n, [])]))) for n in short]
    every = np.concatenate([pieces, np.array(rests, object)])
    split = features.iloc[np.append(shape, short)].reset_index(drop=True).set_geometry(every, crs=features.crs)
    kept = ~split.is_empty.to_numpy()
    return split[kept].reset_index(drop=True), np.append(other, np.full(len(short), -1))[kept]


def unit_pieces(features: gpd.GeoDataFrame, units: gpd.GeoSeries, zonings: Zonings) -> gpd.GeoDataFrame:
    """Return features in pieces of one `UNIT` and one place, with their `area` in hectares."""
    near = units.iloc[np.unique(units.sindex.query(features.geometry, "intersects")[1])]
    pieces, unit = _split(features, apart(near.to_numpy()))
    pieces = zonings.cut(pieces.assign(**{UNIT: np.append(near.index.to_numpy(object), "")[unit]}))
    return pieces.assign(area=pieces.geometry.area / 1e4)
