"""What the products of imagery share: a territory cut into tiles, whose scenes are composited."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from eo_stats.core import progress
from eo_stats.core.errors import ConfigError, InputError, ModelError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.service_pools import IGN, IGN_SLOTS, ign_layers, pools_of, require_within_ign_limits
from eo_stats.earth.settings import CURRENT_ONLY, EarthSettings, earth_settings, imagery_settings
from eo_stats.earth.tiles.rates import Rates
from eo_stats.earth.tiles.records import MergedTiles
from eo_stats.pipeline.checks import Finding
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.resources import Pools
from eo_stats.publication.records import VintageDetails

if TYPE_CHECKING:
    import pandas as pd

    from eo_stats.core.store import Output
    from eo_stats.earth.tiles.plan import Plan
    from eo_stats.earth.views.map_presentation import MapPresentation
    from eo_stats.ml.card import Card
    from eo_stats.pipeline.costs import RunCost
    from eo_stats.publication.draft import Draft
    from eo_stats.publication.vintages import Vintage


class ImageryProduct(Product):
    """A product whose inputs are tiles of a territory's imagery."""

    family_settings = EarthSettings
    task_ids: ClassVar[Mapping[str, str]] = {
        "wait_for_inputs": "wait_for_scenes",
        "plan_run": "find_imagery",
        "plan_training": "find_training_imagery",
        "plan_comparison": "find_labelled_imagery",
        "prepare": "composite",
        "check": "check_coverage",
        "find_revisions": "find_late_scenes",
    }
    intermediate_folders: ClassVar[tuple[str, ...]] = ("imagery", "maps")
    kept_folders: ClassVar[tuple[str, ...]] = ("stac",)
    pool_slots: ClassVar = {IGN: IGN_SLOTS}
    #: What its runs cost.
    rates: ClassVar[Rates]
    #: Whether its model runs at the resolution that it was trained at, whatever that of the imagery.
    resamples: ClassVar[bool] = False

    @property
    def run_class(self) -> type[Plan]:
        """A plan has tiles and their scenes."""
        from eo_stats.earth.tiles.plan import Plan

        return Plan

    @property
    @abstractmethod
    def presentation(self) -> MapPresentation:
        """Its side of its vintages."""

    def plan(self, workspace: Workspace, period: Month) -> Plan:
        """Find the territory, its tiles and their scenes."""
        from eo_stats.earth.tiles.plan import make_plan

        return make_plan(workspace, self.key, period)

    def plan_training(self, workspace: Workspace, period: Month) -> Plan:
        """Find the training area, its tiles and their scenes."""
        from eo_stats.earth.tiles.plan import make_plan
        from eo_stats.earth.tiles.training_plan import training_area

        return make_plan(workspace, self.key, period, training_area(workspace, self.key, period.year))

    def prepare(self, plan: Plan, batch: int) -> str:
        """Mask, composite and store a batch of tiles."""
        from eo_stats.earth.tiles.compositing import composite_batch

        return composite_batch(plan, batch)

    def check(self, plan: Plan, batches: Sequence[str]) -> str:
        """Catalogue the tiles, and stop if they show too little of the territory."""
        from eo_stats.earth.tiles.compositing import check_imagery

        return check_imagery(plan, batches)

    def draft(self, plan: Plan, table: pd.DataFrame, results: Output[Results]) -> Draft:
        """Add the zones' outlines, the features and the maps."""
        from eo_stats.earth.geo.stored_features import read_features
        from eo_stats.earth.views.zone_outlines import packed_outlines
        from eo_stats.publication.draft import Draft

        lineage = results.metadata["lineage"]
        layers = {name: read_features(plan.store, key) for name, key in results.metadata["layers"].items()}
        picture, marked = self.presentation.pictures(plan, lineage, layers)
        for level in plan.territory.levels:  # made now, so that the workbench's map opens at once
            packed_outlines(plan.store, plan.territory.key, level)
        zones = plan.territory.zones
        record: VintageDetails = {"territory": plan.territory.key, "levels": list(plan.territory.levels)}
        return Draft(self.presentation.subject, plan.period, table, zones, lineage, picture, layers, marked, record)

    def catalogue(self, workspace: Workspace, vintage: Vintage) -> None:
        """Give the vintage's map its address, and its item in the STAC catalogue."""
        from eo_stats.earth.maps.addresses import keep_map
        from eo_stats.earth.maps.geotiff import ScatteredError

        if vintage.due and vintage.protected:  # it has no confidential folder to point to yet
            return
        try:
            keep_map(workspace, self, vintage)
        except ScatteredError as error:  # the figures do not need the map
            progress.done(str(error))

    def levels(self, workspace: Workspace) -> list[str]:
        """Add the levels of the settings."""
        return [*super().levels(workspace), *earth_settings(workspace).zones]

    def on_zones_of(self, plan: Plan, year: int, merged: str) -> tuple[Plan, str] | None:
        """Keep the tiles and their imagery, and change the zones."""
        from eo_stats.earth.tiles import territory

        other = territory.prepare(plan.opened, self.key, year)
        if other.key == plan.record["territory"]:
            return None
        if other.identity != plan.territory.identity:
            raise InputError(f"The territory's outline has changed since {plan.period} was published. Run it again.")
        restated = self.run_class(plan.opened, plan.key, plan.record | {"territory": other.key})
        return restated, plan.store.output(merged, MergedTiles).metadata["imagery"]

    def require_suitable(self, workspace: Workspace, card: Card, label: str) -> None:
        """Also refuse a model of another resolution than the product's maps."""
        from eo_stats.earth.models.image_card import ImageCard

        super().require_suitable(workspace, card, label)
        assert isinstance(card, ImageCard)
        resolution = imagery_settings(workspace, self.key).resolution
        if not self.resamples and card.resolution and not 0.9 < card.resolution / resolution < 1.1:
            raise ModelError(
                f"{label} was trained on pixels of {card.resolution} m, but {self.key}.resolution is {resolution}. "
                f"Set it to {card.resolution}, or train another model."
            )

    def pools(self, workspace: Workspace) -> Pools:
        """Return those of IGN and of the catalogues."""
        return pools_of(earth_settings(workspace), imagery_settings(workspace, self.key))

    def check_pools(self, workspace: Workspace, slots: Mapping[str, int]) -> None:
        """Check that of IGN."""
        if IGN in self.pools(workspace).names and IGN in slots:
            require_within_ign_limits(earth_settings(workspace), slots[IGN])

    @staticmethod
    def check_sources(workspace: Workspace, products: Sequence[Product], period: Month | None) -> Iterable[Finding]:
        """Ask each source for an image or, with a period, make one request of each kind that its runs need."""
        from eo_stats.earth.tiles.probes import probe
        from eo_stats.earth.tiles.source_checks import check_each_source

        return probe(workspace, products, period) if period else check_each_source(workspace, products)

    def check_backfill(self, workspace: Workspace, first: Month) -> None:
        """Refuse past years if a layer comes from IGN, which has only today's."""
        todays = [layer for layer in ign_layers(imagery_settings(workspace, self.key)) if layer in CURRENT_ONLY]
        if todays and first.year < time.gmtime().tm_year - 1:
            raise ConfigError(
                f"{self.key} takes {' and '.join(todays)} from IGN, which has only today's, not those of {first.year}. "
                'Give each year its own file, as in "parcels-{year}.gpkg".'
            )

    def months_to_revise(self, workspace: Workspace, period: Month) -> list[Month]:
        """Return the recent months that failed, or whose scenes have changed."""
        from eo_stats.earth.tiles.late_scenes import months_to_revise

        return months_to_revise(workspace, self.key, period)

    def estimate_costs(self, workspace: Workspace, months: Sequence[Month], model: str | None) -> Iterable[RunCost]:
        """Plan each month as its run would, and sample its downloads."""
        from eo_stats.earth.tiles.cost_estimate import estimate_costs

        return estimate_costs(workspace, self, self.rates, months, model)
