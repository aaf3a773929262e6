"""The orchards product."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from eo_stats.core.periods import Month
from eo_stats.core.settings import ProductSettings
from eo_stats.core.workspace import Workspace
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.earth.orchards.settings import OrchardSettings
from eo_stats.earth.protected_product import ProtectedProduct
from eo_stats.earth.tiles.rates import Rates
from eo_stats.pipeline.records import Results
from eo_stats.publication.records import Lineage

if TYPE_CHECKING:
    import geopandas as gpd

    from eo_stats.core.store import Output
    from eo_stats.earth.disclosure.protection import Protection
    from eo_stats.earth.tiles.plan import Plan
    from eo_stats.earth.views.map_presentation import MapPresentation
    from eo_stats.ml.card import Version
    from eo_stats.ml.hyperparameters import Hyperparameters
    from eo_stats.ml.registry import Registry
    from eo_stats.pipeline.samples.sampling import Sampling
    from eo_stats.pipeline.scoring import Scoring
    from eo_stats.publication.summation import Summation
    from eo_stats.publication.vintages import Vintage


class Orchards(ProtectedProduct):
    """Areas of orchards and their numbers of trees, from a tree detector and a sample of plots."""

    key = "orchards"
    description = "Area and trees of orchards, with standard errors"
    settings_class = OrchardSettings
    task = TREE_DETECTION
    task_ids: ClassVar = {**ProtectedProduct.task_ids, "predict": "detect", "observe": "sample"}
    comparable = True
    intermediate_folders = (*ProtectedProduct.intermediate_folders, "detections")
    preloaded = (
        "eo_stats.earth.orchards.observe",
        "eo_stats.earth.orchards.estimate",
        "eo_stats.earth.orchards.train",
        "eo_stats.earth.orchards.presentation",
        "eo_stats.earth.orchards.disclosure",
        "eo_stats.earth.models.trees.centernet",
    )
    rates = Rates(seconds_per_megapixel=0.4, bytes_per_pixel=0)
    resamples = True

    @property
    def summation(self) -> Summation:
        """Of trees, areas and densities."""
        from eo_stats.earth.orchards.summation import OrchardSummation

        return OrchardSummation()

    @cached_property
    def presentation(self) -> MapPresentation:
        """Its side of its vintages."""
        from eo_stats.earth.orchards.presentation import SUBJECT, OrchardPresentation

        return OrchardPresentation(SUBJECT)

    @cached_property
    def sampling(self) -> Sampling:
        """Plots."""
        from eo_stats.earth.orchards.sampling import PlotSampling

        return PlotSampling(self.key)

    @cached_property
    def scoring(self) -> Scoring:
        """Of detectors."""
        from eo_stats.earth.orchards.scoring import OrchardScoring

        return OrchardScoring(self.key)

    def predict(self, plan: Plan, inputs: str, model: str, batch: int) -> str:
        """Detect the trees of a batch of tiles."""
        from eo_stats.earth.orchards.predict import detect_batch

        return detect_batch(plan, inputs, model, batch)

    def merge(self, plan: Plan, inputs: str, model: str, batches: Sequence[str]) -> str:
        """Keep each tree of the territory once."""
        from eo_stats.earth.orchards.predict import merge_trees

        return merge_trees(plan, inputs, model, batches)

    def observe(self, plan: Plan, merged: str, *, strict: bool = True) -> str:
        """Join the sample's plots to their labels and to the orchards."""
        from eo_stats.earth.orchards.observe import observe

        return observe(plan, merged, strict=strict)

    def estimate(self, plan: Plan, merged: str, observed: str) -> str:
        """Estimate the trees, the areas and the densities."""
        from eo_stats.earth.orchards.estimate import estimate

        return estimate(plan, merged, observed)

    def train(
        self, plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
    ) -> Version:
        """Train a tree detector."""
        from eo_stats.earth.orchards.train import train

        return train(plan, registry, name, batches, hyperparameters)

    def pretrained_model(self, settings: ProductSettings) -> str | None:
        """Return DeepForest's, unless the settings name or train another."""
        from eo_stats.earth.models.trees.deepforest_hub import DEFAULT

        return DEFAULT if settings.training is None and settings.model == "trees" else None

    def content_hash(self, plan: Plan, results: Output[Results]) -> str:
        """Add the holdings, since others may hide other figures."""
        from eo_stats.core.records import fingerprint
        from eo_stats.earth.geo.stored_features import features_digest
        from eo_stats.earth.orchards.holdings import holdings_in

        own = super().content_hash(plan, results)
        holdings = holdings_in(plan.workspace, plan.period, plan.territory.zones)
        return own if holdings is None else fingerprint([own, features_digest(holdings)])

    def protection(
        self,
        workspace: Workspace,
        period: Month,
        zones: gpd.GeoDataFrame,
        lineage: Lineage,
        layers: Mapping[str, gpd.GeoDataFrame],
    ) -> Protection:
        """Protect the holdings or, if they are not known, the orchards."""
        from eo_stats.earth.orchards.disclosure import OrchardProtection
        from eo_stats.earth.orchards.holdings import holdings_in

        holdings = holdings_in(workspace, period, zones)
        return OrchardProtection(workspace.store, self.presentation, period, zones, lineage, layers, holdings)

    def layer_keys(self, vintage: Vintage) -> Mapping[str, str]:
        """Also find the orchards of a record that names none."""
        from eo_stats.earth.orchards.disclosure import layer_keys

        return layer_keys(vintage)
