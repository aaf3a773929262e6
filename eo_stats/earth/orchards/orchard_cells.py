"""The orchards and the sampled plots, cut into the cells that the estimators add up."""

from dataclasses import dataclass, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.earth.geo.crs import area_scale
from eo_stats.earth.geo.grid import polygonal
from eo_stats.earth.geo.point_index import PointIndex
from eo_stats.earth.orchards.orchard_map import BREAKDOWNS, OrchardMap
from eo_stats.earth.orchards.plot_totals import AREA, AUXILIARIES, OPEN, TREES, PlotSample
from eo_stats.earth.orchards.plot_zones import NO_IMAGERY_ARES
from eo_stats.earth.tiles.coverage import zone_coverage
from eo_stats.earth.tiles.territory import Territory
from eo_stats.estimation.table import TERRITORY

_CELL = ["piece", *BREAKDOWNS]


@dataclass(frozen=True)
class OrchardCells:
    """The partition of a territory into cells, with their auxiliary variables.

    A *piece* is the land in one zone of every level. A *cell* is its part of one species and one density class.

    Attributes:
        found: The trees and the orchards that the imagery shows.
    """

    found: OrchardMap

    @property
    def _territory(self) -> Territory:
        return self.found.plan.territory

    @cached_property
    def _pieces(self) -> gpd.GeoDataFrame:
        """Each piece's polygon, with its zone's number at each level."""
        territory = self._territory
        borders = shapely.union_all(shapely.boundary(territory.zones.geometry.to_numpy()))
        faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(borders)))
        x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T
        numbers = {level: territory.zone_numbers(level, x, y) for level in territory.levels}
        faces = gpd.GeoDataFrame(numbers, geometry=faces)[shapely.contains_xy(territory.outline, x, y)]
        return faces.dissolve(list(territory.levels)).reset_index()

    def _piece_at(self, points: np.ndarray) -> np.ndarray:
        as_zones = replace(self._territory, zones=self._pieces.assign(level=TERRITORY))
        return as_zones.zone_numbers(TERRITORY, *points.T)

    def _auxiliaries(self, shapes: np.ndarray, shape_of_tree: np.ndarray) -> pd.DataFrame:
        """Return what `OrchardMap.auxiliaries` does, and a row for each shape's land outside the orchards."""
        auxiliaries = self.found.auxiliaries(shapes, shape_of_tree)
        whole = np.append(self.found.orchards.area.to_numpy(), 0)[auxiliaries["orchard"]] / 100
        auxiliaries["squares"] = auxiliaries["ares"] * whole
        ares = shapely.area(shapes) / 100 - np.bincount(auxiliaries["shape"], auxiliaries["ares"], len(shapes))
        outside = pd.DataFrame({"shape": range(len(shapes)), OPEN: ares.round(6).clip(0), **BREAKDOWNS})
        auxiliaries = pd.concat([auxiliaries.drop(columns="orchard"), outside], ignore_index=True).fillna(0)
        areas = auxiliaries.columns[auxiliaries.columns.str.contains(r"(?:^|_)ares$")]
        auxiliaries[areas] = auxiliaries[areas].mul(
            area_scale(shapes, self._territory.crs)[auxiliaries["shape"]], axis=0
        )
        return auxiliaries

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The cells, as `OrchardTable` takes them."""
        levels = self._territory.levels
        auxiliaries = self._auxiliaries(self._pieces.geometry.to_numpy(), self._piece_at(self.found.places))
        cells = auxiliaries.rename(columns={"shape": "piece"}).groupby(_CELL, as_index=False).sum()
        cells = cells.join(self._pieces[list(levels)], on="piece")
        finest = max(levels, key=lambda level: len(levels[level]))
        without_imagery = 1 - zone_coverage(self.found.plan, self.found.imagery_key, finest)[cells[finest]]
        piece_ares = (cells["ares"] + cells[OPEN]).groupby(cells["piece"]).transform("sum")
        return cells.assign(**{NO_IMAGERY_ARES: np.minimum(without_imagery * piece_ares, cells[OPEN])})

    def sample(self, plots: pd.DataFrame, outlines: np.ndarray, strata: pd.DataFrame) -> PlotSample:
        """Cut the sampled plots into the cells.

        Args:
            plots: `stratum`, `TREES`, and `AREA` in ares of the projection, which are converted to true ares.
            outlines: Their polygons in the territory's CRS, (plots,).
            strata: `stratum` and `n_units`.
        """
        plot, piece = self._pieces.sindex.query(outlines, "intersects")
        shapes = shapely.intersection(outlines[plot], self._pieces.geometry.to_numpy()[piece])
        kept = shapely.area(shapes) > 1e-6 * shapely.area(outlines[plot])
        shapes = np.array([polygonal(shape) for shape in shapes[kept]], object)
        auxiliaries = self._auxiliaries(shapes, PointIndex(self.found.places).owners(shapes))
        auxiliaries = auxiliaries.assign(plot=plot[kept][auxiliaries["shape"]], piece=piece[kept][auxiliaries["shape"]])
        cell = pd.MultiIndex.from_frame(self.cells[_CELL]).get_indexer(pd.MultiIndex.from_frame(auxiliaries[_CELL]))
        parts = (
            auxiliaries.assign(cell=cell)[cell >= 0]
            .groupby(["plot", "cell"], as_index=False)[[*AUXILIARIES, OPEN]]
            .sum()
        )
        plots = plots[["stratum", TREES]].assign(**{AREA: plots[AREA] * area_scale(outlines, self._territory.crs)})
        return PlotSample(plots.reset_index(drop=True), parts, strata)
