"""The one model version that a run uses."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError, ModelError
from eo_stats.core.records import fingerprint
from eo_stats.core.store import MANIFEST
from eo_stats.ml.card import Version
from eo_stats.pipeline.default_model import default_model
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import ModelRecord
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.stored_model import StoredModel, stored_copy
from eo_stats.pipeline.training import plan_training, train_product
from eo_stats.publication.records import ModelLineage
from eo_stats.publication.vintages import Vintages

if TYPE_CHECKING:
    from eo_stats.ml.registry import Registry


def resolve_model(product: Product, plan: Run, asked: str | None = None, backfill: str | None = None) -> str:
    """Fix a run's version, and return its key. A published month keeps its own, unless another is asked for.

    Args:
        product: Whose run it is.
        plan: The run.
        asked: A version to use in place of the month's own, or of the one that the settings name.
        backfill: Runs that give the same text all use the version that the first of them to need one found.
    """
    from eo_stats.ml.registry import Registry

    if not asked and (published := _published(plan)):
        return _published_model(product, plan, published).key
    registry = Registry.of(plan.workspace)
    pin = f"backfills/{fingerprint([plan.product, backfill])}.json"
    if backfill:
        if not plan.store.has(pin):
            plan.store.write(pin, {"model": _version(product, plan, registry, asked).label}, new=True)
        asked = plan.store.read(pin)["model"]
    model = keep_model(product, plan, registry, _version(product, plan, registry, asked))
    progress.done(f"Model: {model.metadata['label']} ({model.card.architecture}).")
    return model.key


def _published(plan: Run) -> ModelLineage | None:
    """Return the `label`, the `run_id` and the `key` of the model of the month's current vintage."""
    vintage = Vintages(plan.store, plan.product).current(plan.period)
    return vintage.lineage["model"] if vintage else None


@contextmanager
def explaining_kept_model(plan: Run, metadata: ModelRecord | ModelLineage) -> Iterator[None]:
    """Add the way out to an error about a model that the month has kept: no setting or promotion would change it."""
    try:
        yield
    except ModelError as error:
        published = _published(plan)
        if published is None or (published["label"], published["run_id"]) != (metadata["label"], metadata["run_id"]):
            raise
        raise ModelError(
            f"{error} {plan.period} is published with {published['label']}, and keeps it unless you name another "
            "with `eo-stats run --model`."
        ) from None


def _published_model(product: Product, plan: Run, published: ModelLineage) -> StoredModel:
    label = published["label"]
    with explaining_kept_model(plan, published):
        model = _suited(product, plan, _intact_copy(plan, published))
    said = f"Model: {label} ({model.card.architecture}), which {plan.period} was published with."
    champion = _champion(plan)
    if champion and (champion.label, champion.run_id) != (label, published["run_id"]):
        said += f" New months take {champion.label}: to use it here too, give --model {champion.label}."
    progress.done(said)
    return model


def _intact_copy(plan: Run, published: ModelLineage) -> StoredModel:
    """Return the store's copy of a published model, made again from MLflow if it is damaged or cannot be checked."""
    from eo_stats.ml.registry import Registry

    key = published["key"]
    whole = plan.store.is_whole(key)
    if whole and "checksums" in plan.store.read(f"{key}/{MANIFEST}"):  # format 1 has none
        return StoredModel(plan.store, key)
    with suppress(EoStatsError if whole else ModelError):
        registry = Registry.of(plan.workspace)
        version = registry.find(published["label"])
        # Numbers start again from 1 when a model is deleted and its name is used again.
        if version and version.run_id == published["run_id"]:
            return stored_copy(plan.store, registry, version)
    if not whole:
        raise ModelError(
            f"{plan.store.href(key)} is missing or damaged, and MLflow no longer has that model. "
            "Restore either from a backup."
        )
    return StoredModel(plan.store, key)


def _champion(plan: Run) -> Version | None:
    """Return the version that the settings name, if it can be found: a rerun does not depend on it."""
    from eo_stats.ml.registry import Registry

    with suppress(EoStatsError):
        return Registry.of(plan.workspace).find(plan.settings.model)
    return None


def _version(product: Product, plan: Run, registry: Registry, asked: str | None) -> Version:
    """Return the version asked for, else that of the settings, training a first one if there is none."""
    from eo_stats.ml.registry import CHAMPION

    if asked:
        return registry.resolve(asked)
    found = default_model(product, plan.settings, registry)
    if isinstance(found, str):
        return registry.resolve(found)
    if found is None:
        found = _train_first(product, plan, registry)
        registry.set_alias(found, CHAMPION)
    return found


def keep_model(product: Product, plan: Run, registry: Registry, version: Version) -> StoredModel:
    """Copy a version into the store, if it suits the product."""
    return _suited(product, plan, stored_copy(plan.store, registry, version))


def _suited(product: Product, plan: Run, model: StoredModel) -> StoredModel:
    product.require_suitable(plan.workspace, model.card, model.metadata["label"])
    return product.adapted(plan, model)


def _train_first(product: Product, run: Run, registry: Registry) -> Version:
    """Prepare the training's inputs as the product's own are, and train on them."""
    plan = plan_training(product, run.workspace, None, run.period)
    progress.done(f"There is no model '{run.settings.model}' yet: training one on {plan.extent}.")
    return train_product(product, plan, registry, [product.prepare(plan, batch) for batch in plan.batches()], {})
