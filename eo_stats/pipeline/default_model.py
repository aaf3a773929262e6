"""Which model a run takes when none is asked for."""

from typing import TYPE_CHECKING

from eo_stats.core.errors import ModelError
from eo_stats.core.settings import ProductSettings
from eo_stats.ml.card import Version
from eo_stats.pipeline.product import Product

if TYPE_CHECKING:
    from eo_stats.ml.registry import Registry


def default_model(product: Product, settings: ProductSettings, registry: Registry | None) -> Version | str | None:
    """Apply the rule that runs, dry runs and `doctor` share. The product's default is neither fetched nor trained.

    Args:
        product: Whose model it is.
        settings: Its table.
        registry: None if the workspace has none yet.

    Returns:
        The registered version that the settings name; else the name of the product's model on the hub, which must be
        fetched; else None, if a first model must be trained.

    Raises:
        ModelError: If there is no model, and nothing to train one on.
    """
    if registry and (version := registry.find(settings.model)):
        return version
    if published := product.pretrained_model(settings):
        # Once fetched it is kept, so that a new revision on the hub does not break the series.
        return (registry.find(published.partition("/")[2]) if registry else None) or published
    if settings.training is None:
        where = f" in {registry.uri}" if registry else ""
        raise ModelError(
            f"There is no model '{settings.model}'{where}. Train one with `eo-stats train`, "
            f"or add a [{product.key}.training] table so that the run trains it."
        )
    return None
