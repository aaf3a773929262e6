"""What the samples of points and of plots share: units that have coordinates, drawn on a published map."""

from abc import abstractmethod
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.crs import LONLAT, to_crs
from eo_stats.earth.geo.vectors import GEOPACKAGE
from eo_stats.earth.surveys.sample_files import ALIASES
from eo_stats.earth.tiles import territory
from eo_stats.earth.tiles.plan import Plan
from eo_stats.pipeline.samples.sampling import Sampling
from eo_stats.pipeline.samples.versions import Sample
from eo_stats.publication.vintages import Vintages

PLACE_ALIASES = ALIASES | {"id": "point_id", "longitude": "lon", "latitude": "lat"}
# A spreadsheet may save degrees with the two decimals that it shows.
_ROUNDED_DEGREES = 0.01


class PlacedSampling(Sampling):
    """A sample whose units lie at `x` and `y`, and may have an `outline`."""

    suffixes = (".xlsx", ".csv", ".gpkg")

    def published(self, workspace: Workspace, period: Month | None) -> tuple[Plan, str]:
        """Return a published period's plan, with today's settings, and the key of its map or its detections."""
        lineage = Vintages(workspace.store, self.product).get(period).lineage
        plan = Plan.load(workspace, lineage["plan"], as_planned=False)
        now = territory.prepare(workspace, self.product, plan.period.year)
        same_zones = now.zones[["level", "code"]].equals(plan.territory.zones[["level", "code"]])
        if now.identity != plan.territory.identity or not same_zones:
            raise InputError(
                f"The territory or its zones have changed since {plan.period} was published. Run it again."
            )
        return plan, lineage["map"]

    @abstractmethod
    def label_types(self, workspace: Workspace) -> dict[str, str]:
        """Return the type of each column of labels."""

    def export_table(self, workspace: Workspace, sample: Sample, units: pd.DataFrame) -> pd.DataFrame:
        """Give each unit its coordinates, in the sample's CRS and in degrees."""
        points = shapely.points(units[["x", "y"]].to_numpy())
        lon, lat = shapely.get_coordinates(to_crs(points, sample.crs, LONLAT)).round(7).T
        table = units[[name for name in ("x", "y", "wave") if name in units]]
        table = table.assign(lon=lon, lat=lat, sample=sample.number).rename_axis(self.id_column).reset_index()
        for column, kind in self.label_types(workspace).items():
            table[column] = pd.Series(dtype=kind)
        if "outline" in units:
            table["outline"] = shapely.to_wkt(unit_shapes(units), 2)
        return table

    def write(self, workspace: Workspace, sample: Sample, units: pd.DataFrame, table: pd.DataFrame, path: Path) -> None:
        """Also write a GeoPackage."""
        if path.suffix.lower() != ".gpkg":
            super().write(workspace, sample, units, table, path)
            return
        table = table.drop(columns="outline", errors="ignore")
        gpd.GeoDataFrame(table, geometry=unit_shapes(units), crs=sample.crs).to_file(path, layer="sample", **GEOPACKAGE)

    def require_same_units(self, table: Table, sample: Sample, names: pd.Series) -> None:
        """Check the coordinates: a column sorted on its own would put labels in the wrong place."""
        names = names.dropna()
        axes = ["x", "y"]
        places = sample.units.loc[names, ["x", "y"]].to_numpy()
        slack = 1.0
        if not all(map(table.has, axes)):
            axes = ["lon", "lat"]
            slack = _ROUNDED_DEGREES
            places = shapely.get_coordinates(to_crs(shapely.points(places), sample.crs, LONLAT))
        if not all(map(table.has, axes)):
            return
        given = np.column_stack([table.numbers(axis, signed=True, optional=True)[names.index] for axis in axes])
        moved = pd.Series((np.abs(given - places) > slack).any(axis=1), names.index)
        table.reject(
            moved,
            lambda row: (
                f"{' and '.join(axes)} are not those of {names[row]} in sample {sample.number}. "
                "Export it again; or add --survey, if these points were not drawn here."
            ),
        )


def unit_shapes(units: pd.DataFrame) -> np.ndarray:
    """Return the outline of each unit of a sample, or its point if it has none."""
    if "outline" in units:
        return shapely.from_wkb(units["outline"].to_numpy())
    return shapely.points(units[["x", "y"]].to_numpy())
