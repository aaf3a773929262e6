"""What a comparison is asked to compare: versions in the registry, and maps from outside."""

from collections.abc import Sequence

from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.champion import keep_model
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.pipeline.stored_model import StoredModel

MOST = 8


def product_of(workspace: Workspace, products: Sequence[Product], references: Sequence[str]) -> Product:
    """Return the product that some candidates are for: the one whose model has that name, else that of their task."""
    from eo_stats.ml.registry import Registry, name_in

    for product in products:
        if scoring := product.scoring:
            named = scoring.outside_names(workspace)
            if any(reference in named or scoring.is_outside_file(reference) for reference in references):
                return product
    for product in products:
        settings = workspace.settings.products.get(product.key)
        if settings and name_in(settings.model) in map(name_in, references):
            return product
    registry = Registry.of(workspace)
    task = registry.card(registry.resolve(references[0])).task
    return next(product for product in products if product.task.name == task)


def labelled_period(workspace: Workspace, product: str) -> Month:
    """Return the latest month for which a product has labels."""
    months = [month for sample in Samples(workspace.store, product).newest_first() for month in sample.periods()]
    months += workspace.product(product).labelled_periods
    if not months:
        raise InputError(f"Models are compared on a labelled sample, and {product} has none. Draw and label one first.")
    return max(months)


def keep_candidates(product: Product, plan: Run, references: Sequence[str], crosswalk: str | None) -> list[str]:
    """Fix each candidate in the store, and return their keys. `crosswalk` converts the maps that are given as files."""
    from eo_stats.ml.registry import Registry

    if not 2 <= len(references) <= MOST:
        raise InputError(f"{len(references)} models were named. Name 2 to {MOST}.")
    registry = Registry.of(plan.workspace)
    scoring = product.scored()
    keys = [
        scoring.keep_outside(plan, reference, crosswalk)
        or keep_model(product, plan, registry, registry.resolve(reference)).key
        for reference in references
    ]
    labels = [StoredModel(plan.store, key).metadata["label"] for key in keys]
    if len(set(labels)) < len(labels):
        raise InputError(f"{listing(references)} are {listing(labels)}. Name each once, by its version, as in NAME/2.")
    return keys
