"""The one training loop, for segmentation and detection."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.core.parallel import ahead
from eo_stats.models.network import Network
from eo_stats.models.runner import best_device, mixed_precision

_VALIDATIONS = 8
_PATIENCE = 5

Scores = dict[str, float]


@dataclass(frozen=True)
class Lesson:
    """What a task gives the trainer.

    Attributes:
        batch: Draws images, and their targets as an array or a list of arrays.
        validate: Scores the network on ground that it does not train on; empty if there is none.
        goal: The score to maximise.
    """

    batch: Callable[[np.random.Generator], tuple[np.ndarray, Any]]
    validate: Callable[[], Scores]
    goal: str


def train(network: Network, lesson: Lesson, steps: int, seed: int, log: Callable[[Scores, int], None]) -> None:
    """Train a network, and leave it with the weights that validated best."""
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learning, network.learning_rate, weight_decay=0.05, fused=True)
    warm_up = max(steps // 20, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / warm_up, 1) * (1 + math.cos(math.pi * step / steps)) / 2
    )
    checks = {round(steps * (index + 1) / _VALIDATIONS) for index in range(_VALIDATIONS if steps >= 80 else 0)} | {
        steps
    }
    best, best_weights, stale, losses = -math.inf, None, 0, []
    # Each step has its own generator, so the batches do not depend on the threads' timing.
    batches = ahead(lambda step: lesson.batch(np.random.default_rng([seed, step])), range(steps), 2)
    for step, (images, targets) in enumerate(batches, 1):
        network.train()
        with mixed_precision(device):
            loss = network.loss(_on(device, images), _on(device, targets))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learning, 5.0, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
        if step % 10 == 0:
            progress.doing(f"Training {network.card.architecture}: step {step} of {steps}")
        if step not in checks:
            continue
        mean_loss, losses = torch.stack(losses).mean().item(), []
        if not math.isfinite(mean_loss):
            raise ModelError(f"Training diverged at step {step}. Look for extreme values in the images.")
        scores = lesson.validate()
        log({"loss": mean_loss, **scores}, step)
        if scores and scores[lesson.goal] >= best:
            best, best_weights, stale = scores[lesson.goal], copy.deepcopy(network.state_dict()), 0
        elif scores and (stale := stale + 1) >= _PATIENCE:
            break
    if best_weights is not None:
        network.load_state_dict(best_weights)
    network.eval()


def _on(device: torch.device, values: Any) -> Any:
    return [_on(device, part) for part in values] if isinstance(values, list) else torch.from_numpy(values).to(device)
