"""What a user may choose about a training."""

from dataclasses import dataclass
from typing import Any

from eo_stats.core.errors import ModelError
from eo_stats.ml.network import Network
from eo_stats.ml.registry import Registry, check_name
from eo_stats.ml.task import Task


@dataclass(frozen=True)
class BaseNetwork:
    """A trained model to start from."""

    label: str
    network: Network
    run_id: str = ""


@dataclass(frozen=True)
class Hyperparameters:
    """What a user may choose about a training; None leaves it to the architecture, or to the base model.

    Attributes:
        architecture: One of the task's.
        encoder: The name of a pretrained network, or `none`.
        steps: The most optimiser steps.
        seed: Of the starting weights and of the batches.
        base: The model to fine-tune.
    """

    architecture: str | None = None
    encoder: str | None = None
    steps: int | None = None
    seed: int = 0
    base: BaseNetwork | None = None

    @classmethod
    def checked(
        cls, registry: Registry, name: str, task: Task, base: str | None = None, **chosen: Any
    ) -> Hyperparameters:
        """Refuse a wrong choice before any data is read, and load the base model.

        Args:
            registry: Where the base model is.
            name: To register the new model under.
            task: What it will learn.
            base: A reference to the model to fine-tune, such as `land-cover/3`.
            **chosen: The other fields.
        """
        check_name(name)
        architecture = task.architecture(chosen.get("architecture"))[0]
        if base is None:
            return cls(**chosen)
        version = registry.resolve(base)
        network = registry.load(version)
        card = network.card
        if card.task != task.name or not network.learns_by_gradient:
            raise ModelError(
                f"{version.label} ({card.architecture}) cannot be fine-tuned for this. Name another model."
            )
        if (chosen.get("architecture") and architecture != card.architecture) or chosen.get("encoder"):
            raise ModelError(f"A fine-tuning keeps the architecture and the encoder of {version.label}. Omit both.")
        return cls(**chosen, base=BaseNetwork(version.label, network, version.run_id))
