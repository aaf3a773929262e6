"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.parallel import prefetch_map
from eo_stats.ml.inference import best_device, mixed_precision
from eo_stats.ml.network import Network

# Validations without improvement, after which training stops.
_PATIENCE = 3
# A later model has been trained more finely, so an earlier one must beat it by more than chance.
_CLEARLY_BETTER = 0.01
CHECKPOINT_SECONDS = 120

Scores = dict[str, float]
Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class DataModule:
    """What a task gives the trainer.

    Attributes:
        batch: Draws images, and their targets as an array or a list of arrays.
        validate: Scores the network on the validation set; empty if there is none.
        monitor: The score to maximise; None keeps the last weights.
    """

    batch: Callable[[np.random.Generator], tuple[np.ndarray, Any]]
    validate: Callable[[], Scores]
    monitor: str | None


class Logger(Protocol):
    """Where a training leaves its curves and its checkpoint."""

    def log(self, scores: Scores, step: int | None = None) -> None:
        """Record scores."""

    def save_checkpoint(self, state: Tensors) -> None:
        """Replace the checkpoint."""

    def checkpoint(self) -> Tensors | None:
        """Return what an interrupted run of this same training saved last."""


@dataclass
class _State:
    network: Network
    optimiser: torch.optim.Optimizer
    step: int = 0
    best: float = -math.inf
    validations_without_improvement: int = 0
    kept: Tensors = field(default_factory=dict)

    def packed(self) -> Tensors:
        groups = {"network": self.network.state_dict(), "kept": self.kept, **self.optimiser.state_dict()["state"]}
        flat = {f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()}
        numbers = [self.step, self.best, self.validations_without_improvement]
        return flat | {"loop/numbers": torch.tensor(numbers, dtype=torch.float64)}

    def restore(self, flat: Tensors) -> None:
        groups: dict[str, Tensors] = {}
        for key, value in flat.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = value
        step, self.best, validations_without_improvement = groups.pop("loop")["numbers"].tolist()
        self.step = int(step)
        self.validations_without_improvement = int(validations_without_improvement)
        self.kept = groups.pop("kept", {})
        self.network.load_state_dict(groups.pop("network"))
        moments = {int(number): values for number, values in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        # The fused step walks through memory, so each moment must be laid out as its parameter is.
        for parameter, own in self.optimiser.state.items():
            own.update({key: torch.empty_like(parameter).copy_(own[key]) for key in ("exp_avg", "exp_avg_sq")})

    def update_best(self, score: float) -> None:
        """Keep the weights unless they are clearly worse than the best so far."""
        self.best = max(self.best, score)
        if score >= self.best - _CLEARLY_BETTER:
            self.kept = {name: value.clone() for name, value in self.network.state_dict().items()}
            self.validations_without_improvement = 0
        else:
            self.validations_without_improvement += 1


def train(
    network: Network, data_module: DataModule, steps: int, seed: int, logger: Logger, lr_multiplier: float = 1
) -> None:
    """Train a network, from its checkpoint if there is one, and leave it with the weights that validated best.

    It uses AdamW with a linear warm-up and a cosine decay, and stops early if the monitored score falls.

    Args:
        network: It is trained in place.
        data_module: Its training batches and its validation.
        steps: The most optimiser steps.
        seed: Decides the batches and the dropout.
        logger: Takes the scores and keeps the checkpoint.
        lr_multiplier: Multiplies the network's learning rate.
    """
    if network.fit(*data_module.batch(np.random.default_rng(seed)), seed):
        logger.log(data_module.validate(), 1)
        return
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    state = _State(network, torch.optim.AdamW(trainable, weight_decay=0.05, fused=True))
    if saved := logger.checkpoint():
        state.restore(saved)
        progress.done(f"Resuming an interrupted training from step {state.step} of {steps}.")
    count = network.validations if steps >= 80 else 1
    validation_steps = {math.ceil(steps * part / count) for part in range(1, count + 1)}
    losses = []
    last_saved = time.monotonic()
    # Each step has its own seeds, so a model depends neither on the threads' timing nor on an interruption.
    batches = prefetch_map(
        lambda step: data_module.batch(np.random.default_rng([seed, step])), range(state.step, steps), 2
    )
    for images, targets in batches:
        torch.manual_seed(seed * 2**32 + state.step)
        warm_up = min((state.step + 1) / max(steps // 20, 1), 1)
        decay = (1 + math.cos(math.pi * state.step / steps)) / 2
        state.optimiser.param_groups[0]["lr"] = network.learning_rate * lr_multiplier * warm_up * decay
        with mixed_precision(device):
            loss = network.train().loss(_on(device, images), _on(device, targets))
        state.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trainable, 5.0, foreach=True)
        state.optimiser.step()
        losses.append(loss.detach())
        state.step += 1
        if state.step % 10 == 0:
            progress.doing(f"Training {network.card.architecture}: step {state.step} of {steps}")
        if state.step in validation_steps:
            mean_loss = torch.stack(losses).mean().item()
            losses = []
            if not math.isfinite(mean_loss):
                raise ModelError(f"Training diverged at step {state.step}. Look for extreme values in the images.")
            scores = data_module.validate()
            logger.log({"loss": mean_loss, **scores}, state.step)
            if scores and data_module.monitor:
                state.update_best(scores[data_module.monitor])
            if state.validations_without_improvement >= _PATIENCE:
                break
        if time.monotonic() - last_saved >= CHECKPOINT_SECONDS:
            logger.save_checkpoint(state.packed())
            last_saved = time.monotonic()
    if state.kept:
        network.load_state_dict(state.kept)
    network.eval()


def _on(device: torch.device, values: Any) -> Any:
    """Move an array to the device, or each array of a list or a dictionary."""
    if isinstance(values, dict):
        return {name: _on(device, part) for name, part in values.items()}
    return [_on(device, part) for part in values] if isinstance(values, list) else torch.from_numpy(values).to(device)
