"""The cadastre product."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.cadastre.settings import CadastreSettings
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.earth.protected_product import ProtectedProduct
from eo_stats.earth.tiles.rates import Rates
from eo_stats.publication.records import Lineage

if TYPE_CHECKING:
    import geopandas as gpd

    from eo_stats.earth.disclosure.protection import Protection
    from eo_stats.earth.tiles.plan import Plan
    from eo_stats.earth.views.map_presentation import MapPresentation
    from eo_stats.ml.card import Version
    from eo_stats.ml.hyperparameters import Hyperparameters
    from eo_stats.ml.registry import Registry
    from eo_stats.publication.summation import Summation


class Cadastre(ProtectedProduct):
    """Parcels to check, from a map of buildings and the cadastre."""

    key = "cadastre"
    description = "Parcels to check in the field"
    settings_class = CadastreSettings
    task = SEGMENTATION
    task_ids: ClassVar = {**ProtectedProduct.task_ids, "predict": "segment", "observe": "compare"}
    intermediate_folders = (*ProtectedProduct.intermediate_folders, "buildings")
    kept_folders = (*ProtectedProduct.kept_folders, "cadastre")
    preloaded = (
        "eo_stats.earth.cadastre.observe",
        "eo_stats.earth.cadastre.estimate",
        "eo_stats.earth.cadastre.train",
        "eo_stats.earth.cadastre.presentation",
        "eo_stats.earth.cadastre.disclosure",
    )
    rates = Rates(seconds_per_megapixel=1.3, bytes_per_pixel=1, area_from_labels=True)

    @property
    def summation(self) -> Summation:
        """Of counts and areas."""
        from eo_stats.earth.views.map_summation import MapSummation

        return MapSummation()

    @cached_property
    def presentation(self) -> MapPresentation:
        """Its side of its vintages."""
        from eo_stats.earth.cadastre.presentation import SUBJECT, CadastrePresentation

        return CadastrePresentation(SUBJECT)

    def predict(self, plan: Plan, inputs: str, model: str, batch: int) -> str:
        """Outline the buildings of a batch of tiles."""
        from eo_stats.earth.cadastre.predict import outline_batch

        return outline_batch(plan, inputs, model, batch)

    def merge(self, plan: Plan, inputs: str, model: str, batches: Sequence[str]) -> str:
        """Join the buildings that tiles cut."""
        from eo_stats.earth.cadastre.predict import merge_buildings

        return merge_buildings(plan, inputs, model, batches)

    def observe(self, plan: Plan, merged: str, *, strict: bool = True) -> str:
        """Set the buildings against the cadastre and the flight before."""
        from eo_stats.earth.cadastre.observe import observe

        return observe(plan, merged)

    def estimate(self, plan: Plan, merged: str, observed: str) -> str:
        """Count the parcels and the built areas."""
        from eo_stats.earth.cadastre.estimate import estimate

        return estimate(plan, merged, observed)

    def train(
        self, plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
    ) -> Version:
        """Train a segmentation network on the recorded footprints."""
        from eo_stats.earth.cadastre.train import train

        return train(plan, registry, name, batches, hyperparameters)

    def plan_training(self, workspace: Workspace, period: Month) -> Plan:
        """Choose the training area around recorded buildings."""
        from eo_stats.earth.cadastre.train import around_footprints
        from eo_stats.earth.tiles.plan import make_plan
        from eo_stats.earth.tiles.training_plan import training_area

        area = training_area(workspace, self.key, period.year, around_footprints)
        return make_plan(workspace, self.key, period, area)

    def protection(
        self,
        workspace: Workspace,
        period: Month,
        zones: gpd.GeoDataFrame,
        lineage: Lineage,
        layers: Mapping[str, gpd.GeoDataFrame],
    ) -> Protection:
        """Protect the parcels."""
        from eo_stats.earth.cadastre.disclosure import CadastreProtection

        return CadastreProtection(workspace.store, self.presentation, period, zones, lineage, layers)
