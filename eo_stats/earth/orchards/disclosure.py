"""What each holding or orchard contributes to the orchards' figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd

from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.store import Store
from eo_stats.earth.disclosure.contributions import TREE_AREA, Contributions, Zonings, unit_pieces
from eo_stats.earth.disclosure.protection import Protection
from eo_stats.earth.geo.point_index import PointIndex
from eo_stats.earth.geo.stored_features import features_digest, read_features
from eo_stats.earth.orchards.delineation.outlining import CROWNS, HEDGEROW
from eo_stats.earth.orchards.holdings import holding_units, orchard_units
from eo_stats.earth.orchards.orchard_map import BREAKDOWNS
from eo_stats.earth.orchards.predict import TREES
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.disclosure import Flows, Topic
from eo_stats.publication.sensitivity import frequency_or_dominance_from_above
from eo_stats.publication.vintages import Vintage, Vintages

ORCHARDS = Topic(
    {
        "trees": ("", "", "trees"),
        "area": ("", "", "area"),
        "density": ("", "", None),
        "trees_by_species": ("species", None, "trees"),
        "area_by_species": ("species", None, "area"),
        "density_by_species": ("species", None, None),
        "trees_by_density": ("density_class", None, "trees"),
        "area_by_density": ("density_class", None, "area"),
        "hedgerow_area": ("density_class", "hedgerow", None),
    },
    # Hedgerows and young orchards have trees in the estimates, and none in the map counts.
    ["trees", "area", "likely_trees"],
    structural_zeros=True,
)
# Two flights' areas give planted less grubbed, which is a lower limit of one of them.
CHANGES = Topic(
    {"planted_area": ("change", "planted", "area"), "grubbed_area": ("change", "grubbed", "area")},
    ["area"],
    frequency_or_dominance_from_above,
    open_zeros=False,
    flows=Flows("area", "planted", "grubbed"),
)


@dataclass(frozen=True)
class OrchardProtection(Protection):
    """Protects holdings or, if they are not known, orchards.

    Attributes:
        holdings: The parcels of `orchards.holdings`, if it is set.
    """

    holdings: gpd.GeoDataFrame | None = None

    @property
    def unit(self) -> str:
        """What a figure must not single out."""
        return "orchard" if self.holdings is None else "holding"

    @cached_property
    def digest(self) -> str | None:
        """That of the holdings."""
        return None if self.holdings is None else features_digest(self.holdings)

    def contributions(self, table: pd.DataFrame, zonings: Zonings) -> Contributions:
        """Return those to the trees and the area, and to what was planted and grubbed."""
        orchards = self.layers["orchards"]
        units = orchard_units(orchards) if self.holdings is None else holding_units(self.holdings)
        trees = read_frame(self.store, f"{self.lineage['map']}/{TREES}", ["x", "y"]).to_numpy()
        found = of_orchards(orchards, trees, units, zonings, table)
        if "changes" in self.layers:
            both = {"planted": units, "grubbed": self._earlier_orchards(table) if self.holdings is None else units}
            found += of_changes(self.layers["changes"], both, zonings, table)
        return found

    def _earlier_orchards(self, table: pd.DataFrame) -> gpd.GeoSeries:
        """Return the units that stood on the flight before. Where they are not known, none counts towards safety."""
        since = Month.parse(table["since"][table["indicator"] == "grubbed_area"].iloc[0])
        key = Vintages(self.store, self.product).get(since).record.get("layers", {}).get("orchards")
        return orchard_units(
            read_features(self.store, key) if key and self.store.has(key) else self.layers["orchards"][:0]
        )


def of_orchards(
    orchards: gpd.GeoDataFrame, trees: np.ndarray, units: gpd.GeoSeries, zonings: Zonings, table: pd.DataFrame
) -> Contributions:
    """Return the contributions to trees and area, given the centres of the detected trees.

    Args:
        orchards: Those that were outlined.
        trees: Rows of x and y, in the orchards' CRS.
        units: The outlines of the holdings or orchards to protect, indexed by their names.
        zonings: The zones of this table and of the other vintages.
        table: The indicator table.
    """
    pieces = unit_pieces(orchards[["canopy", *BREAKDOWNS, "geometry"]], units, zonings)
    detected = np.bincount(PointIndex(trees).owners(pieces.geometry.to_numpy()) + 1, minlength=len(pieces) + 1)[1:]
    pieces["trees"] = np.where(pieces["canopy"] == HEDGEROW, 0, detected)
    pieces["likely_trees"] = np.where(pieces["canopy"] == CROWNS, detected, pieces["area"] * 1e4 / TREE_AREA)
    return [(ORCHARDS, zonings.completed(zonings.locate(pieces), table, list(ORCHARDS.amounts)))]


def of_changes(
    changes: gpd.GeoDataFrame, units: Mapping[str, gpd.GeoSeries], zonings: Zonings, table: pd.DataFrame
) -> Contributions:
    """Return the contributions to what was `planted` and `grubbed`, given the units of each."""
    parts = [
        zonings.locate(unit_pieces(changes.loc[changes["change"] == change, ["change", "geometry"]], own, zonings))
        for change, own in units.items()
    ]
    found = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    return [(CHANGES, zonings.completed(found, table, ["area"]))]


def layer_keys(vintage: Vintage) -> dict[str, str]:
    """Return the keys of the features behind a vintage of format 1; none if its trees are gone."""
    if not vintage.store.has(f"{vintage.lineage['map']}/{TREES}"):
        return {}
    return vintage.record.get("layers") or _unrecorded_orchards(vintage.store, vintage)


def _unrecorded_orchards(store: Store, vintage: Vintage) -> dict[str, str]:
    """Find the orchards that add up to a vintage's area: with `orchards.holdings`, its record named no layer."""
    area = vintage.table(level=TERRITORY, indicator="area")["map_count"].sum()
    for key in store.files(f"{vintage.lineage['map']}/orchards"):
        if key.endswith("/orchards.parquet") and math.isclose(
            read_features(store, key).area.sum() / 1e4, area, rel_tol=1e-4
        ):
            return {"orchards": key}
    return {}
