"""Training a product's model from its `training` settings."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from eo_stats.core.errors import ConfigError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.ml.card import Version
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.run import Run

if TYPE_CHECKING:
    from eo_stats.ml.registry import Registry


def plan_training(product: Product, workspace: Workspace, asked: Month | None, default: Month | None = None) -> Run:
    """Plan a training's inputs: those of the month asked for, else of `training.period`, else of `default`."""
    training = workspace.product(product.key).training
    if training is None:
        raise ConfigError(f"There is no [{product.key}.training] table. Add one that names the labels to learn from.")
    period = asked or (Month.parse(training.period) if training.period else default)
    if period is None:
        raise ConfigError(f"This training has no month. Give a period, or set {product.key}.training.period.")
    return product.plan_training(workspace, period)


def train_product(
    product: Product, plan: Run, registry: Registry, batches: Sequence[str], asked: Mapping[str, Any]
) -> Version:
    """Train on a plan's prepared batches, and register the model.

    `asked` may give a `name`, a `base`, and other hyperparameters than those of the settings.
    """
    from eo_stats.ml.hyperparameters import Hyperparameters
    from eo_stats.ml.registry import name_in

    training = plan.settings.training
    assert training is not None
    given = {key: value for key, value in asked.items() if value is not None}
    name = given.pop("name", None) or name_in(plan.settings.model)
    # A fine-tuning has its base's network, and its own length.
    usual = {"seed"} if "base" in given else {"seed", "encoder", "architecture", "steps"}
    hyperparameters = Hyperparameters.checked(
        registry, name, product.task, **(training.model_dump(include=usual) | given)
    )
    registry.pin_champion(name)
    return product.train(plan, registry, name, batches, hyperparameters)
