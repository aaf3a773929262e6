"""The model and the layers that a run needs, as its settings and the registry tell before it starts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.errors import ModelError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.trees.deepforest_hub import HUB_NAME
from eo_stats.earth.settings import (
    ImagerySettings,
    ImageryTraining,
    Layer,
    TerritorySettings,
    earth_settings,
    imagery_settings,
)
from eo_stats.earth.sources.hub import HubWeights
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.ml.card import NO_PRETRAINING, Version
from eo_stats.pipeline.default_model import default_model
from eo_stats.pipeline.product import Product
from eo_stats.publication.vintages import Vintages

if TYPE_CHECKING:
    from eo_stats.ml.registry import Registry

# In metres: that of the images that DeepForest's own models were trained on.
_DEEPFOREST_RESOLUTION = 0.1


@dataclass(frozen=True)
class ModelNeed:
    """The model of a run.

    Attributes:
        architecture: Its network's name.
        resolution: The pixels that it works on, in metres, if they may not be the product's.
        training: The settings with which the run first trains it, if it does.
        weights: What the run first takes from the model hub, if anything.
        averages_months: Whether it maps each month of the trailing year, where the settings allow that.
    """

    architecture: str
    resolution: float | None = None
    training: ImageryTraining | None = None
    weights: HubWeights | None = None
    averages_months: bool = True


@dataclass(frozen=True)
class LayerNeed:
    """A layer that a run reads.

    Attributes:
        setting: Its place in the settings, such as `cadastre.parcels`.
        layer: What is written there.
        year: The year that it is read for.
        may_be_empty: Whether the run goes on if the layer has nothing in the territory.
    """

    setting: str
    layer: Layer
    year: int
    may_be_empty: bool


def model_need(workspace: Workspace, product: Product, period: Month, asked: str | None = None) -> ModelNeed:
    """Tell which model `resolve_model` would give a period, without fetching, training or registering one."""
    settings = imagery_settings(workspace, product.key)
    vintage = Vintages(workspace.store, product.key).current(period)
    if vintage and not asked:
        return _described(ImageModel(workspace.store, vintage.lineage["model"]["key"]).card)
    reference = asked or settings.model
    if Path(reference).expanduser().is_dir() and "/" in reference:
        return ModelNeed("deepforest", _DEEPFOREST_RESOLUTION)
    if named := HUB_NAME.fullmatch(reference):
        weights = HubWeights(named["repository"], named["revision"])
        return ModelNeed("deepforest", _DEEPFOREST_RESOLUTION, weights=weights)
    registry = _existing_registry(workspace)
    if asked:
        if registry is None:
            raise ModelError(f"There is no model '{asked}'. Train one with `eo-stats train`.")
        found: Version | str | None = registry.resolve(asked)
    else:
        found = default_model(product, settings, registry)
    if isinstance(found, str):
        return model_need(workspace, product, period, found)
    if found is None:
        assert settings.training is not None
        return _to_train(product, settings, settings.training)
    assert registry is not None
    card = registry.card(found)
    product.require_suitable(workspace, card, found.label)
    assert isinstance(card, ImageCard)
    return _described(card)


def _described(card: ImageCard) -> ModelNeed:
    return ModelNeed(card.architecture, card.resolution, averages_months=bool(card.months))


def _existing_registry(workspace: Workspace) -> Registry | None:
    external = workspace.settings.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not external and not (workspace.home / "mlflow").exists():
        return None  # to open the registry would create it
    from eo_stats.ml.registry import Registry

    return Registry.of(workspace)


def _to_train(product: Product, settings: ImagerySettings, training: ImageryTraining) -> ModelNeed:
    chosen = training.architecture or ("temporal" if settings.takes_series else None)
    name, architecture = product.task.architecture(chosen)
    encoder = training.encoder or architecture.encoder
    if NO_PRETRAINING in (encoder, architecture.encoder):
        return ModelNeed(name, training=training)
    from timm.models import get_pretrained_cfg

    try:
        known = get_pretrained_cfg(encoder)
    except RuntimeError:  # the network is known, and its tag is not
        known = None
    if known is None or not known.hf_hub_id:
        raise ModelError(f"timm has no weights '{encoder}'. Correct {product.key}.training.encoder.")
    return ModelNeed(name, training=training, weights=HubWeights(known.hf_hub_id))


def training_period(training: ImageryTraining, period: Month) -> Month:
    """Return the month whose imagery the first run of a period trains on."""
    return Month.parse(training.period) if training.period else period


def zone_layers(workspace: Workspace, period: Month) -> Iterator[LayerNeed]:
    """Yield the layers of reporting zones."""
    for level, layer in earth_settings(workspace).zones.items():
        yield LayerNeed(f"zones.{level}", layer, period.year, may_be_empty=False)


def product_layers(workspace: Workspace, product: str, period: Month) -> Iterator[LayerNeed]:
    """Yield the layers of a product's own table that a period reads, apart from the territory and the training's."""
    settings = imagery_settings(workspace, product)
    for name, value in settings:
        if isinstance(value, Layer) and not isinstance(value, TerritorySettings):
            optional = not type(settings).model_fields[name].is_required()
            yield LayerNeed(f"{product}.{name}", value, period.year, may_be_empty=optional)
    if reference := settings.reference_for(period):
        yield LayerNeed(f"{product}.reference", reference, period.year, may_be_empty=False)
        for name, value in reference:
            if isinstance(value, Layer):
                yield LayerNeed(f"{product}.reference.{name}", value, period.year, may_be_empty=False)


def label_layers(product: str, training: ImageryTraining, period: Month) -> Iterator[LayerNeed]:
    """Yield the labels that the first run of a period trains on."""
    year = training_period(training, period).year
    for number, layer in enumerate(training.labels, 1):
        yield LayerNeed(f"{product}.training.labels {number}", layer, year, may_be_empty=True)
