"""The one model version that a run uses."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.store import Facts, Store, fingerprint
from eo_stats.core.workspace import Workspace
from eo_stats.models import architectures
from eo_stats.models.card import CARD_FILE, WEIGHTS_FILE, Card, Task, Version
from eo_stats.models.pretrained import DEFAULT
from eo_stats.products.plan import Plan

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
    """Fix a run's version, and return its key.

    Args:
        plan: The run.
        asked: A version to use in place of the one that the settings name.
        backfill: Runs that give the same text all use the version that the first of them found.
    """
    from eo_stats.models.registry import Registry

    registry, pin = Registry.of(plan.workspace), f"backfills/{fingerprint([plan.product, backfill])}.json"
    if backfill:
        if not plan.store.has(pin):
            plan.store.write(pin, {"model": _version(plan, registry, asked).label}, new=True)
        asked = plan.store.read(pin)["model"]
    model = keep_model(plan, registry, _version(plan, registry, asked))
    progress.done(f"Model: {model.facts['label']} ({model.card.architecture}).")
    return model.key


def _version(plan: Plan, registry: "Registry", asked: str | None) -> Version:
    """Return the version asked for, else that of the settings, training a first one if there is none."""
    from eo_stats.models.registry import CHAMPION

    if asked:
        return registry.resolve(asked)
    reference = plan.settings.model
    version = registry.find(reference)
    if version is None and plan.settings.training is None and (plan.product, reference) == ("orchards", "trees"):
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
    facts = {"label": version.label, "run_id": version.run_id}

    def build(folder: Path) -> Facts:
        with registry.files(version) as files:
            for name in (CARD_FILE, WEIGHTS_FILE):
                shutil.copyfile(files / name, folder / name)
        return facts

    model = Model(plan.store, plan.store.step("models", facts, build, revision=1).key)
    require_suitable(plan.workspace, plan.product, model.card, version.label)
    return model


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
