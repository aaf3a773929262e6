"""The orchards that a run's trees and rows form, and what they show of any zone or plot."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.parquet import read_frame
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.geo.vectors import in_crs, shared_areas
from eo_stats.earth.orchards.delineation.declared import UNDECLARED, declared_parcels
from eo_stats.earth.orchards.delineation.outlining import (
    CROWNS,
    HEDGEROW,
    NOT_SEEN,
    changes,
    density_classes,
    find_orchards,
)
from eo_stats.earth.orchards.predict import TREES, detect_batch, merge_trees, rows_of
from eo_stats.earth.orchards.settings import OrchardSettings
from eo_stats.earth.sources.layers import Layers
from eo_stats.earth.tiles.coverage import imaged_area
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.previous_flight import earlier_flight
from eo_stats.earth.tiles.records import Imagery, MergedTiles

_ORCHARDS = "orchards.parquet"
_OWNERS = "owners.parquet"
_CHANGES = "changes.parquet"
#: The columns that break the figures down, each with its value for land outside the orchards that were found.
BREAKDOWNS = {"species": UNDECLARED, "density_class": "unknown"}


def orchard_settings(plan: Plan) -> OrchardSettings:
    """Return the settings of an orchards run."""
    assert isinstance(plan.settings, OrchardSettings)
    return plan.settings


@dataclass(frozen=True)
class OrchardMap:
    """The orchards of some merged trees. They are worked out the first time that they are asked for."""

    plan: Plan
    trees_key: str

    @cached_property
    def imagery_key(self) -> str:
        """The imagery on which the trees were detected."""
        return self.plan.store.output(self.trees_key, MergedTiles).metadata["imagery"]

    @cached_property
    def key(self) -> str:
        """Their folder in the store."""
        plan = self.plan
        settings = orchard_settings(self.plan)
        layers = Layers(plan.workspace, plan.period.year)
        layer = settings.parcels
        crs = plan.grid.crs

        def build(folder: Path) -> None:
            progress.doing(f"Outlining the orchards of {plan.period}")
            features = layers.read(layer, plan.near) if layer else None
            declared = declared_parcels(features, layers.name(layer) if layer else "", layer.column if layer else None)
            declared = in_crs(declared, crs)
            images = plan.store.record(self.imagery_key, Imagery)["tiles"]
            rows = pd.concat([read_frame(plan.store, rows_of(plan, tile, images)) for tile in plan.tiles.values()])
            trees = read_features(plan.store, f"{self.trees_key}/{TREES}")
            trees = pd.DataFrame({"x": trees["x"], "y": trees["y"], "crown": trees.length / 4})
            orchards, owner = find_orchards(trees, rows, declared, plan.outline)
            orchards.insert(4, "density_class", density_classes(orchards, settings.density_classes))
            orchards.to_parquet(folder / _ORCHARDS)
            pd.DataFrame({"orchard": owner}).to_parquet(folder / _OWNERS)
            progress.done(f"Outlined {len(orchards):,} orchards in {plan.period}.")

        inputs = {
            "parcels": layer and layers.identity(layer, plan.near),
            "classes": settings.density_classes,
        }
        return plan.store.step(f"{self.trees_key}/orchards", inputs, build, revision=1).key

    @property
    def layer(self) -> str:
        """The key of the orchards' features."""
        return f"{self.key}/{_ORCHARDS}"

    @cached_property
    def orchards(self) -> gpd.GeoDataFrame:
        """One row an orchard."""
        return read_features(self.plan.store, self.layer)

    @cached_property
    def places(self) -> np.ndarray:
        """The centre of each detected tree, as rows of x and y."""
        return read_frame(self.plan.store, f"{self.trees_key}/{TREES}", ["x", "y"]).to_numpy()

    @cached_property
    def owner(self) -> np.ndarray:
        """The number of each detected tree's orchard, or -1."""
        return read_frame(self.plan.store, f"{self.key}/{_OWNERS}")["orchard"].to_numpy()

    def column(self, name: str, orchard: np.ndarray | pd.Series, outside: object) -> np.ndarray:
        """Return a column's value for some orchard numbers, and `outside` for -1."""
        return np.append(self.orchards[name].to_numpy(), np.array([outside], self.orchards[name].to_numpy().dtype))[
            orchard
        ]

    def auxiliaries(self, shapes: np.ndarray, shape_of_tree: np.ndarray) -> pd.DataFrame:
        """Return the estimators' `AUXILIARIES`, in a row for each `shape` and `orchard` that meet.

        Args:
            shapes: Zones or plots.
            shape_of_tree: The number of the one that holds each detected tree, or -1.
        """
        trees = pd.DataFrame({"shape": shape_of_tree, "orchard": self.owner})[shape_of_tree >= 0].value_counts()
        areas = shared_areas(self.orchards.geometry.to_numpy(), shapes)
        areas = areas.rename(columns={"shape": "orchard", "other": "shape"}).set_index(["shape", "orchard"])["area"]
        both = (
            pd.DataFrame({"trees": trees, "area": areas}).fillna(0).reset_index().astype({"shape": int, "orchard": int})
        )
        canopy = self.column("canopy", both["orchard"], "")
        trees = both.pop("trees")
        area = both.pop("area")
        return both.assign(
            crowns=trees * np.isin(canopy, [CROWNS, NOT_SEEN]),
            others=trees * (canopy == ""),
            row_metres=(area / self.column("row_spacing", both["orchard"], 1)).where(canopy == HEDGEROW, 0),
            unseen_ares=area / 100 * (canopy == NOT_SEEN),
            ares=area / 100,
            hedgerow_ares=area / 100 * (canopy == HEDGEROW),
            counted_ares=area / 100 * (canopy == CROWNS),
            counted_crowns=trees * (canopy == CROWNS),
            **{name: self.column(name, both["orchard"], outside) for name, outside in BREAKDOWNS.items()},
        )

    def changes(self) -> tuple[str, str] | None:
        """Return the month of the flight before, and the key of the areas planted and grubbed since."""
        earlier = earlier_flight(self.plan, self.trees_key, detect_batch, merge_trees)
        if earlier is None:
            return None
        before = OrchardMap(*earlier)

        def build(folder: Path) -> None:
            now, then = (imaged_area(side.plan, side.imagery_key) for side in (self, before))
            changes(self.orchards, before.orchards, now.intersection(then)).to_parquet(folder / _CHANGES)

        made = self.plan.store.step(f"{self.key}/changes", {"before": before.key}, build, revision=1)
        return str(before.plan.period), made.file(_CHANGES)
