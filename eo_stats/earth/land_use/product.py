"""The land-use product."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.imagery_product import ImageryProduct
from eo_stats.earth.land_use.settings import LandUseSettings
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.earth.tiles.rates import Rates

if TYPE_CHECKING:
    import pandas as pd

    from eo_stats.earth.tiles.plan import Plan
    from eo_stats.earth.views.map_presentation import MapPresentation
    from eo_stats.ml.card import Card, Version
    from eo_stats.ml.hyperparameters import Hyperparameters
    from eo_stats.ml.registry import Registry
    from eo_stats.pipeline.samples.sampling import Sampling
    from eo_stats.pipeline.scoring import Scoring
    from eo_stats.pipeline.stored_model import StoredModel
    from eo_stats.publication.records import Lineage
    from eo_stats.publication.summation import Summation
    from eo_stats.publication.vintages import Vintage


class LandUse(ImageryProduct):
    """Areas by class, from a land-cover map and a sample of points."""

    key = "land_use"
    description = "Areas by land-cover class, with standard errors"
    settings_class = LandUseSettings
    task = SEGMENTATION
    task_ids: ClassVar = {**ImageryProduct.task_ids, "predict": "segment", "observe": "sample"}
    comparable = True
    preloaded = (
        "eo_stats.earth.land_use.observe",
        "eo_stats.earth.land_use.estimate",
        "eo_stats.earth.land_use.train",
        "eo_stats.earth.land_use.presentation",
        "eo_stats.earth.models.segmentation.networks",
        "eo_stats.earth.models.segmentation.random_forest",
        "eo_stats.earth.models.segmentation.inference_maps",
        "segmentation_models_pytorch",
    )
    rates = Rates(seconds_per_megapixel=1.6, bytes_per_pixel=4, labels_by_part=True)

    @cached_property
    def presentation(self) -> MapPresentation:
        """Its side of its vintages."""
        from eo_stats.earth.land_use.presentation import SUBJECT, LandUsePresentation

        return LandUsePresentation(SUBJECT)

    @property
    def summation(self) -> Summation:
        """Of areas, flows and their ratios."""
        from eo_stats.earth.land_use.summation import LandUseSummation

        return LandUseSummation()

    @cached_property
    def sampling(self) -> Sampling:
        """Points."""
        from eo_stats.earth.land_use.sampling import PointSampling

        return PointSampling(self.key)

    @cached_property
    def scoring(self) -> Scoring:
        """Of maps."""
        from eo_stats.earth.land_use.scoring import LandUseScoring

        return LandUseScoring(self.key)

    def predict(self, plan: Plan, inputs: str, model: str, batch: int) -> str:
        """Map a batch of tiles."""
        from eo_stats.earth.land_use.predict import segment_batch

        return segment_batch(plan, inputs, model, batch)

    def merge(self, plan: Plan, inputs: str, model: str, batches: Sequence[str]) -> str:
        """Add up the tiles' hectares."""
        from eo_stats.earth.land_use.predict import merge_maps

        return merge_maps(plan, inputs, model, batches)

    def observe(self, plan: Plan, merged: str, *, strict: bool = True) -> str:
        """Join the sample's points to their labels and to the map."""
        from eo_stats.earth.land_use.observe import observe

        return observe(plan, merged, strict=strict)

    def estimate(self, plan: Plan, merged: str, observed: str) -> str:
        """Estimate the areas and their change."""
        from eo_stats.earth.land_use.estimate import estimate

        return estimate(plan, merged, observed)

    def train(
        self, plan: Plan, registry: Registry, name: str, batches: Sequence[str], hyperparameters: Hyperparameters
    ) -> Version:
        """Train a segmentation network."""
        from eo_stats.earth.land_use.train import train

        return train(plan, registry, name, batches, hyperparameters)

    def require_plausible(self, plan: Plan, table: pd.DataFrame, lineage: Lineage) -> None:
        """Hold the month if its map has moved too far."""
        from eo_stats.earth.land_use.plausibility import require_plausible

        require_plausible(plan, table, lineage)

    def mapped_again(self, plan: Plan, source: Lineage, model: str) -> str | None:
        """Map them, which takes minutes at most, unless they lie on other tiles."""
        from eo_stats.earth.land_use.predict import LandMap
        from eo_stats.pipeline.stored_model import StoredModel

        other = self.run_class.load(plan.workspace, source["plan"])
        if not other.has_tiles_of(plan):
            return None
        imagery = LandMap(other, source["map"]).metadata["imagery"]
        model = self.adapted(plan, StoredModel(plan.store, model)).key
        return self.merge(plan, imagery, model, [self.predict(plan, imagery, model, n) for n in plan.batches()])

    def changes_since(self, vintage: Vintage, workspace: Workspace, since: Month) -> pd.DataFrame | None:
        """Estimate it again, from the labels of the two months."""
        from eo_stats.core.parquet import read_frame
        from eo_stats.earth.land_use.observe import observe
        from eo_stats.publication.vintages import TABLE

        plan = self.run_class.load(workspace, vintage.lineage["plan"]).on_sample(vintage.lineage["sample"])
        merged = vintage.lineage["map"]
        return read_frame(plan.store, f"{self.estimate(plan, merged, observe(plan, merged, until=since))}/{TABLE}")

    def backfill_order(self, workspace: Workspace, months: Sequence[Month]) -> list[Month]:
        """Start with the first labelled month, since those before it are estimated backwards from it."""
        from eo_stats.pipeline.samples.versions import labelled_months

        first = labelled_months(workspace, self.key)[:1]
        return sorted(months, key=lambda month: month not in first)

    def adapted(self, plan: Plan, model: StoredModel) -> StoredModel:
        """Give the model's maps the values and the colours of the run's nomenclature."""
        from eo_stats.earth.land_use.class_codes import in_run_classes
        from eo_stats.earth.tiles.image_model import ImageModel

        return in_run_classes(plan, ImageModel(model.store, model.key))

    def require_promotable(self, workspace: Workspace, card: Card, version: Version) -> None:
        """Also refuse a model whose classes the nomenclature lacks."""
        from eo_stats.earth.land_use.class_codes import require_known_classes

        super().require_promotable(workspace, card, version)
        require_known_classes(workspace.store, card, version, workspace.product(self.key).code_lists[0])
