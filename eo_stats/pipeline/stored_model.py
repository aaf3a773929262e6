"""A model's copy in the store."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.store import Store
from eo_stats.ml import serialisation
from eo_stats.ml.card import CARD_FILE, WEIGHTS_FILE, Card, Version
from eo_stats.pipeline.records import ModelRecord

if TYPE_CHECKING:
    from eo_stats.ml.inference import Runner
    from eo_stats.ml.registry import Registry


@dataclass(frozen=True)
class StoredModel:
    """A version's copy in the store, which a later promotion or deletion in MLflow cannot change."""

    store: Store
    key: str

    @cached_property
    def metadata(self) -> ModelRecord:
        """Its `label` and its MLflow `run_id`."""
        return self.store.output(self.key, ModelRecord).metadata

    @cached_property
    def card(self) -> Card:
        """Its description."""
        return serialisation.parse_card(self.store.read_bytes(f"{self.key}/{CARD_FILE}"), self.metadata["label"])

    @cached_property
    def runner(self) -> Runner:
        """Its network, loaded only when some tile needs it."""
        from eo_stats.ml.inference import Runner, for_inference

        return Runner(
            for_inference(serialisation.restore(self.card, self.store.read_bytes(f"{self.key}/{WEIGHTS_FILE}")))
        )


def stored_copy(store: Store, registry: Registry, version: Version) -> StoredModel:
    """Copy a version into the store, unless it is there."""
    metadata: ModelRecord = {"label": version.label, "run_id": version.run_id}

    def build(folder: Path) -> ModelRecord:
        with registry.files(version) as files:
            for name in (CARD_FILE, WEIGHTS_FILE):
                shutil.copyfile(files / name, folder / name)
        return metadata

    return StoredModel(store, store.step("models", dict(metadata), build, revision=1).key)
