"""A product of imagery whose figures are made of holdings or parcels, and so need disclosure control."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.imagery_product import ImageryProduct
from eo_stats.pipeline.records import Results
from eo_stats.publication.records import Lineage

if TYPE_CHECKING:
    import geopandas as gpd
    import pandas as pd

    from eo_stats.core.store import Output
    from eo_stats.earth.disclosure.protection import Protection
    from eo_stats.earth.tiles.plan import Plan
    from eo_stats.publication.draft import Draft
    from eo_stats.publication.publisher import Submission
    from eo_stats.publication.vintages import Vintage


class ProtectedProduct(ImageryProduct):
    """Publishes only what has passed the audit."""

    @abstractmethod
    def protection(
        self,
        workspace: Workspace,
        period: Month,
        zones: gpd.GeoDataFrame,
        lineage: Lineage,
        layers: Mapping[str, gpd.GeoDataFrame],
    ) -> Protection:
        """Return what a period's figures are made of."""

    def layer_keys(self, vintage: Vintage) -> Mapping[str, str]:
        """Return the keys of the features behind a vintage that is `due`."""
        return vintage.record.get("layers", {})

    def publish(self, plan: Plan, draft: Draft, submission: Submission) -> Vintage:
        """Hide what must be hidden, here and in the other vintages."""
        protection = self.protection(plan.workspace, plan.period, draft.zones, draft.lineage, draft.layers)
        return protection.publish(draft, submission)

    def restated(self, plan: Plan, table: pd.DataFrame, results: Output[Results], vintage: Vintage) -> pd.DataFrame:
        """Hide all that the vintage's public table does not imply."""
        from eo_stats.earth.geo.stored_features import read_features

        layers = {name: read_features(plan.store, key) for name, key in results.metadata["layers"].items()}
        protection = self.protection(
            plan.workspace, plan.period, plan.territory.zones, results.metadata["lineage"], layers
        )
        return protection.restated(table, vintage)

    def withdraw(self, workspace: Workspace, vintage: Vintage) -> str:
        """Apply the disclosure control that the vintage never had."""
        from eo_stats.earth.disclosure.earlier_vintages import withdraw_unchecked

        def protection_of(zones: gpd.GeoDataFrame, layers: Mapping[str, gpd.GeoDataFrame]) -> Protection:
            return self.protection(workspace, vintage.period, zones, vintage.lineage, layers)

        keys = self.layer_keys(vintage) if vintage.is_whole() else {}
        return withdraw_unchecked(vintage, self.presentation, keys, protection_of)
