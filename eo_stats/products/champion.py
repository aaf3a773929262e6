"""The one model version that a run uses."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError, ModelError
from eo_stats.core.settings import Product
from eo_stats.core.store import MANIFEST, Facts, Store, fingerprint
from eo_stats.core.workspace import Workspace
from eo_stats.models import architectures
from eo_stats.models.card import CARD_FILE, WEIGHTS_FILE, Card, Task, Version
from eo_stats.models.pretrained import DEFAULT
from eo_stats.products.class_codes import in_run_classes
from eo_stats.products.plan import Plan
from eo_stats.publication.vintages import Vintages

if TYPE_CHECKING:
    from eo_stats.models.registry import Registry
    from eo_stats.models.runner import Runner

TASKS: dict[str, Task] = {"land_use": "land_cover", "orchards": "trees", "cadastre": "land_cover"}


@dataclass(frozen=True)
class Model:
    """A version's copy in the store, which a later promotion or deletion in MLflow cannot change."""

    store: Store
    key: str

    @cached_property
    def facts(self) -> Facts:
        """Its `label` and its MLflow `run_id`."""
        return self.store.output(self.key).facts

    @cached_property
    def card(self) -> Card:
        """Its description."""
        return Card.parse(self.store.read_bytes(f"{self.key}/{CARD_FILE}"), self.facts["label"])

    @cached_property
    def runner(self) -> "Runner":
        """Its network, loaded only when some tile needs it."""
        from eo_stats.models.runner import Runner, for_inference

        return Runner(
            for_inference(architectures.restore(self.card, self.store.read_bytes(f"{self.key}/{WEIGHTS_FILE}")))
        )


def resolve_model(plan: Plan, asked: str | None = None, backfill: str | None = None) -> str:
    """Fix a run's version, and return its key. A published month keeps its own, unless another is asked for.

    Args:
        plan: The run.
        asked: A version to use in place of the month's own, or of the one that the settings name.
        backfill: Runs that give the same text all use the version that the first of them to need one found.
    """
    from eo_stats.models.registry import Registry

    if not asked and (published := _published(plan)):
        return _published_model(plan, published).key
    registry, pin = Registry.of(plan.workspace), f"backfills/{fingerprint([plan.product, backfill])}.json"
    if backfill:
        if not plan.store.has(pin):
            plan.store.write(pin, {"model": _version(plan, registry, asked).label}, new=True)
        asked = plan.store.read(pin)["model"]
    model = keep_model(plan, registry, _version(plan, registry, asked))
    progress.done(f"Model: {model.facts['label']} ({model.card.architecture}).")
    return model.key


def _published(plan: Plan) -> Facts | None:
    """Return the `label`, the `run_id` and the `key` of the model of the month's current vintage."""
    vintage = Vintages(plan.store, plan.product).current(plan.period)
    return vintage.lineage["model"] if vintage else None


@contextmanager
def explaining_kept_model(plan: Plan, facts: Facts) -> Iterator[None]:
    """Add the way out to an error about a model that the month has kept: no setting or promotion would change it."""
    try:
        yield
    except ModelError as error:
        published = _published(plan)
        if published is None or any(published[name] != facts[name] for name in ("label", "run_id")):
            raise
        raise ModelError(
            f"{error} {plan.period} is published with {published['label']}, and keeps it unless you name another "
            "with `eo-stats run --model`."
        ) from None


def _published_model(plan: Plan, published: Facts) -> Model:
    label = published["label"]
    with explaining_kept_model(plan, published):
        model = _suited(plan, _intact_copy(plan, published))
    said = f"Model: {label} ({model.card.architecture}), which {plan.period} was published with."
    champion = _champion(plan)
    if champion and (champion.label, champion.run_id) != (label, published["run_id"]):
        said += f" New months take {champion.label}: to use it here too, give --model {champion.label}."
    progress.done(said)
    return model


def _intact_copy(plan: Plan, published: Facts) -> Model:
    """Return the store's copy of a published model, made again from MLflow if it is damaged or cannot be checked."""
    from eo_stats.models.registry import Registry

    key = published["key"]
    whole = plan.store.is_whole(key)
    if whole and "checksums" in plan.store.read(f"{key}/{MANIFEST}"):  # format 1 has none
        return Model(plan.store, key)
    with suppress(EoStatsError if whole else ModelError):
        registry = Registry.of(plan.workspace)
        version = registry.find(published["label"])
        # Numbers start again from 1 when a model is deleted and its name is used again.
        if version and version.run_id == published["run_id"]:
            return _copy(plan.store, registry, version)
    if not whole:
        raise ModelError(
            f"{plan.store.href(key)} is missing or damaged, and MLflow no longer has that model. "
            "Restore either from a backup."
        )
    return Model(plan.store, key)


def _champion(plan: Plan) -> Version | None:
    """Return the version that the settings name, if it can be found: a rerun does not depend on it."""
    from eo_stats.models.registry import Registry

    with suppress(EoStatsError):
        return Registry.of(plan.workspace).find(plan.settings.model)
    return None


def starts_pretrained(product: str, settings: Product) -> bool:
    """Tell whether a product that has no model yet takes the default one from the model hub."""
    return settings.training is None and (TASKS[product], settings.model) == ("trees", "trees")


def _version(plan: Plan, registry: "Registry", asked: str | None) -> Version:
    """Return the version asked for, else that of the settings, training a first one if there is none."""
    from eo_stats.models.registry import CHAMPION

    if asked:
        return registry.resolve(asked)
    reference = plan.settings.model
    version = registry.find(reference)
    if version is None and starts_pretrained(plan.product, plan.settings):
        # Once fetched it is kept, so that a new revision on the hub does not break the series.
        version = registry.find(DEFAULT.partition("/")[2]) or registry.resolve(DEFAULT)
    if version is None:
        if plan.settings.training is None:
            raise ModelError(
                f"There is no model '{reference}' in {registry.uri}. Train one with `eo-stats train`, "
                f"or add a [{plan.product}.training] table so that the run trains it."
            )
        from eo_stats.products.training import train_first

        version = train_first(plan, registry)
        registry.set_alias(version, CHAMPION)
    return version


def keep_model(plan: Plan, registry: "Registry", version: Version) -> Model:
    """Copy a version into the store, if it suits the product."""
    return _suited(plan, _copy(plan.store, registry, version))


def _copy(store: Store, registry: "Registry", version: Version) -> Model:
    facts = {"label": version.label, "run_id": version.run_id}

    def build(folder: Path) -> Facts:
        with registry.files(version) as files:
            for name in (CARD_FILE, WEIGHTS_FILE):
                shutil.copyfile(files / name, folder / name)
        return facts

    return Model(store, store.step("models", facts, build, revision=1).key)


def _suited(plan: Plan, model: Model) -> Model:
    require_suitable(plan.workspace, plan.product, model.card, model.facts["label"])
    return in_run_classes(plan, model)


def require_suitable(workspace: Workspace, product: str, card: Card, label: str) -> None:
    """Refuse a model of another task, or of another resolution than the product's maps."""
    resolution = workspace.product(product).resolution
    if card.task != TASKS[product]:
        raise ModelError(f"{label} is a model of {card.task.replace('_', ' ')}. Name another for {product}.")
    if card.task != "trees" and card.resolution and not 0.9 < card.resolution / resolution < 1.1:
        raise ModelError(
            f"{label} learnt from pixels of {card.resolution} m, but {product}.resolution is {resolution}. "
            f"Set it to {card.resolution}, or train another model."
        )
