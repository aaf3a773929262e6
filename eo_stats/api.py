"""The interface for notebooks. `docs/workbench.md` shows it at work."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
from affine import Affine

from eo_stats.core import progress
from eo_stats.core.errors import InputError, suggest
from eo_stats.core.periods import Month, parse_period
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.maps.array_plot import plot_map
from eo_stats.earth.maps.arrays import as_xarray, masked_array
from eo_stats.earth.maps.extracts import Bounds, MapRequest, extract
from eo_stats.earth.maps.layers import Extract
from eo_stats.earth.orchards.predict import TREES
from eo_stats.earth.surveys.from_files import areas_from_files, trees_from_files
from eo_stats.earth.tiles.labelled_units import labelled_units
from eo_stats.earth.tiles.plan import Plan
from eo_stats.orchestration.periods import run_period
from eo_stats.orchestration.running import run_dags
from eo_stats.pipeline.comparison.candidates import product_of
from eo_stats.pipeline.product import Product, all_products, product_named, set_up
from eo_stats.pipeline.time_series import series
from eo_stats.publication.comparison_records import ComparisonRecord, Comparisons
from eo_stats.publication.vintages import Vintage, Vintages

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["Comparison", "Project", "Raster", "estimate_areas", "estimate_trees", "plot_map"]

type Tabular = pd.DataFrame | Path | str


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


def _month(period: str | None) -> Month | None:
    return Month.parse(period) if period else None


@contextmanager
def _printing_progress() -> Iterator[None]:
    """Print what a run has achieved. What is under way would fill the cell."""

    def listen(kind: str, message: str) -> None:
        if kind == "done":
            print(message, flush=True)

    progress.listeners.append(listen)
    try:
        yield
    finally:
        progress.listeners.remove(listen)


class Project:
    """A workspace's results. Without a `period`, a method takes the latest; without a `vintage`, the current one."""

    def __init__(self, folder: Path | str | None = None) -> None:
        """Open a workspace; by default that of `EO_STATS_HOME`, else the current folder."""
        self.workspace = Workspace.open(folder)

    def _vintage(self, product: str, period: str | None, vintage: int | None) -> Vintage:
        vintages = Vintages(self.workspace.store, product_named(product).key)
        return vintages.get(parse_period(str(period)) if period else None, vintage)

    def indicators(
        self, product: str, period: str | None = None, vintage: int | None = None, *, confidential: bool = False
    ) -> pd.DataFrame:
        """Return a vintage's public indicator table or, with `confidential`, the complete one."""
        return self._vintage(product, period, vintage).table(confidential=confidential)

    def series(
        self,
        product: str | None = None,
        level: str = "territory",
        zones_of: int | None = None,
        *,
        confidential: bool = False,
    ) -> pd.DataFrame:
        """Return one level's rows of every month, as `eo-stats series` does; by default, of the first product."""
        chosen = product_named(product) if product else self._first_published()
        return series(self.workspace, chosen, level, zones_of, confidential=confidential)

    def _first_published(self) -> Product:
        for product in set_up(self.workspace):
            if Vintages(self.workspace.store, product.key).periods():
                return product
        raise InputError(f"Nothing is published in {self.workspace.home}. Produce a month with `eo-stats run`.")

    def zones(self, product: str, period: str | None = None) -> gpd.GeoDataFrame:
        """Return the `level`, `code`, `name` and outline of the zones, to join to the indicators."""
        return Plan.load(self.workspace, self._vintage(product, period, None).lineage["plan"]).territory.zones

    def _extract(self, product: str, period: str | None, vintage: int | None, request: MapRequest) -> Extract:
        return extract(self.workspace, product_named(product), self._vintage(product, period, vintage).monthly, request)

    def map(self, period: str | None = None, vintage: int | None = None, bounds: Bounds | None = None) -> Raster:
        """Return the land-use map as numpy holds it: whole, or within west, south, east and north in its own CRS."""
        wanted = self._extract("land_use", period, vintage, MapRequest(bounds=bounds))
        values = masked_array(wanted)[0].astype(np.uint16)
        legend = {entry.value: entry.name for entry in wanted.layer.legend}
        return Raster(values, wanted.box.affine, wanted.layer.plan.grid.crs, legend)

    def raster(
        self,
        product: str,
        layer: str = "classes",
        period: str | None = None,
        vintage: int | None = None,
        *,
        since: str | None = None,
        zone: str | None = None,
        level: str | None = None,
        bounds: Bounds | None = None,
        language: str = "en",
        confidential: bool = False,
    ) -> xr.DataArray | xr.Dataset:
        """Return a layer of `eo-stats export map` as an xarray object, with its CRS and with NaN for no data.

        Args:
            product: Its name.
            layer: `classes`, `confidence`, `change`, or `composite`, which is a dataset with a variable for each band.
            period: The month.
            vintage: Its number.
            since: For change, the month to start from.
            zone: The code or the name of the zone to keep to.
            level: That zone's level, if several have its code.
            bounds: West, south, east and north, in the map's CRS.
            language: That of the title and the legend: `en` or `fr`.
            confidential: Must be true for the classes of orchards or of the cadastre.
        """
        request = MapRequest(layer, language, _month(since), zone, level, bounds, confidential)
        return as_xarray(self._extract(product, period, vintage, request))

    def sample(
        self, product: str, period: str | None = None, version: int | None = None, *, confidential: bool = False
    ) -> gpd.GeoDataFrame:
        """Return the points or plots that are due in a month, with their labels; by default, the last labelled month.

        They are confidential, so `confidential` must be true. `version` is that of the sample.
        """
        if not confidential:
            raise InputError(
                "The sample's places and labels are confidential. If you may see them, add confidential=True."
            )
        return labelled_units(self.workspace, product_named(product), _month(period), version)

    def run(self, product: str, period: str, model: str | None = None, reason: str | None = None) -> pd.DataFrame:
        """Produce a month or a year, as `eo-stats run` does, and return the public indicator table."""
        chosen = product_named(product)
        self.workspace.product(chosen.key)  # refuses one that is not set up, before Airflow starts
        asked = parse_period(str(period)).require_ended()
        with _printing_progress():
            return run_period(self.workspace, chosen, asked, model, reason).table()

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
