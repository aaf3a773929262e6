"""The interface for notebooks. `docs/workbench.md` shows it at work."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from affine import Affine

from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.orchards.predict import TREES
from eo_stats.earth.surveys.from_files import areas_from_files, trees_from_files
from eo_stats.earth.tiles.class_maps import CLASSES
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import open_imagery
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.orchestration.running import run_dags
from eo_stats.pipeline.comparison.candidates import product_of
from eo_stats.pipeline.product import all_products, product_named
from eo_stats.pipeline.time_series import series
from eo_stats.publication.comparison_records import ComparisonRecord, Comparisons
from eo_stats.publication.vintages import Vintage, Vintages

__all__ = ["Comparison", "Project", "Raster", "estimate_areas", "estimate_trees"]

Bounds = tuple[float, float, float, float]
type Tabular = pd.DataFrame | Path | str
_MOST_PIXELS = 500_000_000


@dataclass(frozen=True)
class Raster:
    """A map's class values, masked where it has none, with their position and their names."""

    values: np.ma.MaskedArray
    transform: Affine
    crs: str
    legend: dict[int, str]


@dataclass(frozen=True)
class Comparison:
    """What `eo-stats compare` found."""

    record: ComparisonRecord

    @property
    def verdict(self) -> str:
        """In plain words."""
        return self.record["verdict"]["en"]

    @property
    def scores(self) -> pd.DataFrame:
        """Each `model`'s scores with their intervals and, where `less` names another, the paired differences."""
        return pd.DataFrame(self.record["scores"])


class Project:
    """A workspace's results. Without a `period`, a method takes the latest; without a `vintage`, the current one."""

    def __init__(self, folder: Path | str | None = None) -> None:
        """Open a workspace; by default that of `EO_STATS_HOME`, else the current folder."""
        self.workspace = Workspace.open(folder)

    def _vintage(self, product: str, period: str | None, vintage: int | None) -> Vintage:
        return Vintages(self.workspace.store, product_named(product).key).get(
            Month.parse(period) if period else None, vintage
        )

    def indicators(
        self, product: str, period: str | None = None, vintage: int | None = None, *, confidential: bool = False
    ) -> pd.DataFrame:
        """Return a vintage's public indicator table or, with `confidential`, the complete one."""
        return self._vintage(product, period, vintage).table(confidential=confidential)

    def series(
        self, product: str, level: str = "territory", zones_of: int | None = None, *, confidential: bool = False
    ) -> pd.DataFrame:
        """Return one level's rows of every month, as `eo-stats series` does."""
        return series(self.workspace, product_named(product), level, zones_of, confidential=confidential)

    def zones(self, product: str, period: str | None = None) -> gpd.GeoDataFrame:
        """Return the `level`, `code`, `name` and outline of the zones, to join to the indicators."""
        return Plan.load(self.workspace, self._vintage(product, period, None).lineage["plan"]).territory.zones

    def map(self, period: str | None = None, vintage: int | None = None, bounds: Bounds | None = None) -> Raster:
        """Return the land-use map: whole, or within west, south, east and north in its own CRS."""
        lineage = self._vintage("land_use", period, vintage).lineage
        plan = Plan.load(self.workspace, lineage["plan"])
        tiles = self.workspace.store.output(lineage["map"], MergedTiles).metadata["tiles"]
        box = plan.grid.box(plan.grid.cover(bounds or plan.outline.bounds))
        if box.width * box.height > _MOST_PIXELS:
            raise InputError(f"This map has {box.width:,} x {box.height:,} pixels. Give the bounds of a part of it.")
        with open_imagery(plan, {name: f"{key}/{CLASSES}" for name, key in tiles.items()}) as image:
            (values,) = image.read(box)
        classes = np.ma.masked_array(
            np.nan_to_num(values).astype(np.uint16), np.isnan(values) | ~plan.territory.inside(box)
        )
        return Raster(classes, box.affine, plan.grid.crs, {c["value"]: c["label_en"] for c in lineage["classes"]})

    def trees(self, period: str | None = None, vintage: int | None = None) -> gpd.GeoDataFrame:
        """Return every detected tree, with its crown's box. They are confidential."""
        return read_features(
            self.workspace.store, f"{self._vintage('orchards', period, vintage).lineage['map']}/{TREES}"
        )

    def features(
        self, product: str, layer: str, period: str | None = None, vintage: int | None = None
    ) -> gpd.GeoDataFrame:
        """Return a layer of `orchards.gpkg` or `cadastre.gpkg`, which are confidential."""
        layers = self._vintage(product, period, vintage).record.get("layers", {})
        if layer not in layers:
            raise InputError(f"This vintage has no layer '{layer}'. {suggest(layer, layers)}")
        return read_features(self.workspace.store, layers[layer])

    def compare(
        self, *models: str, product: str | None = None, period: str | None = None, crosswalk: str | None = None
    ) -> Comparison:
        """Run the `compare_models` DAG, as `eo-stats compare` does."""
        if len(models) < 2:
            raise InputError("Name at least two models, as in land-cover land-cover/2.")
        chosen = product_named(product) if product else product_of(self.workspace, all_products(), models)
        scoring = chosen.scored()
        key = chosen.key
        # The DAG may run in another folder.
        named = [str(Path(name).resolve()) if scoring.is_outside_file(name) else name for name in models]
        table = str(Path(crosswalk).resolve()) if crosswalk and Path(crosswalk).suffix else crosswalk
        (run,) = run_dags(
            self.workspace.home,
            [("compare_models", {"product": key, "models": named, "period": period, "crosswalk": table})],
        )
        records = Comparisons(self.workspace.store, key).all()
        return Comparison(next(record for record in reversed(records) if record["dag_run"] == run))


def _through_files(
    estimator: Callable[..., pd.DataFrame], sample: Tabular, strata: Tabular | None, *options: object
) -> pd.DataFrame:
    """Tables in memory get the very checks that files get."""
    with tempfile.TemporaryDirectory() as folder:
        paths: list[Path | None] = []
        for name, table in (("sample", sample), ("strata", strata)):
            if isinstance(table, pd.DataFrame):
                paths.append(Path(folder) / f"{name}.csv")
                table.convert_dtypes().to_csv(paths[-1], index=False)
            else:
                paths.append(Path(table) if table else None)
        return estimator(*paths, *options)


def estimate_areas(
    sample: Tabular, strata: Tabular | None = None, method: str = "stratified", by: str | None = None
) -> pd.DataFrame:
    """Return the indicator table of a sample of points, as `eo-stats estimate areas` does."""
    return _through_files(areas_from_files, sample, strata, method, by)


def estimate_trees(sample: Tabular, strata: Tabular, method: str = "combined-ratio") -> pd.DataFrame:
    """Return the indicator table of a sample of plots, as `eo-stats estimate trees` does."""
    return _through_files(trees_from_files, sample, strata, method)
