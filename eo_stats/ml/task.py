"""A learning task: what the registry and MLflow need to know of one kind of model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from eo_stats.core.errors import ModelError, suggest
from eo_stats.core.families import products

if TYPE_CHECKING:
    from eo_stats.ml.card import Card
    from eo_stats.ml.inference import Runner
    from eo_stats.ml.network import Network


@dataclass(frozen=True)
class Architecture:
    """One network that a task can train.

    Attributes:
        network: Its class, as in `package.module:Class`.
        encoder: The pretrained network that it starts from by default.
        steps: The most steps that it trains by default.
        shape: Its default hyperparameters.
    """

    network: str
    encoder: str
    steps: int
    shape: dict[str, int] = field(default_factory=dict)


class Pretrained(Protocol):
    """A model that someone else has published."""

    @property
    def name(self) -> str:
        """The name to register it under."""

    @property
    def origin(self) -> str:
        """Where its weights come from, with their revision."""

    def network(self) -> Network:
        """Load it."""


class Task(ABC):
    """One kind of model. Importing a task must not import torch, since DAGs are parsed with it."""

    #: As cards record it.
    name: ClassVar[str]
    #: The command that applies its models to plain files.
    command: ClassVar[str]
    #: By name. The first is the default.
    architectures: ClassVar[Mapping[str, Architecture]]

    @property
    @abstractmethod
    def card_class(self) -> type[Card]:
        """The card of its models."""

    @abstractmethod
    def predict(self, runner: Runner, inputs: Any) -> Any:
        """Return what `mlflow.pyfunc` gives for some inputs."""

    def pretrained(self, reference: str) -> Pretrained | None:
        """Return the published model that a reference means, if it means one."""
        return None

    def architecture(self, name: str | None) -> tuple[str, Architecture]:
        """Return an architecture's usual name and its description; by default, the first."""
        known = self.architectures
        spelt = re.sub(r"[\W_]", "", (name or next(iter(known))).lower())
        key = next((key for key in known if key.replace("-", "") == spelt), None)
        if key is None:
            raise ModelError(f"There is no architecture '{name}'. {suggest(spelt, known)}")
        return key, known[key]


def tasks() -> dict[str, Task]:
    """Return the task of every product, by its name."""
    return {product.task.name: product.task for product in products().values()}


def task_named(name: str) -> Task:
    """Return the task that a card names."""
    if name not in tasks():
        raise ModelError(f"This model is for the task '{name}', which no product here has. Install that product.")
    return tasks()[name]
