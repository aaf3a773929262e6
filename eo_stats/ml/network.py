"""What every network offers the trainer and the inference loop."""

from typing import Any

import numpy as np
import torch
from torch import nn

from eo_stats.ml.card import Card


class Network(nn.Module):
    """A network with its card. An architecture's class takes a card, and whether to start from pretrained weights.

    Attributes:
        batch: Examples in a training step.
        learning_rate: At its peak.
        validations: How many times a training is scored on its way.
    """

    batch = 16
    learning_rate = 2e-3
    validations = 6

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card

    @property
    def learns_by_gradient(self) -> bool:
        """Whether it has weights for the optimiser. A random forest has none."""
        return next(self.parameters(), None) is not None

    def fit(self, images: np.ndarray, targets: Any, seed: int) -> bool:
        """Learn from one batch alone, if this is a model that needs no gradient, and tell whether it is."""
        return False

    def loss(self, images: torch.Tensor, targets: Any) -> torch.Tensor:
        """Return the scalar that training minimises, for a batch as the task's `DataModule` draws it."""
        raise NotImplementedError

    def predict(self, images: torch.Tensor) -> list[list[torch.Tensor]]:
        """Return, for each example of a batch, the tensors that its task defines."""
        raise NotImplementedError
