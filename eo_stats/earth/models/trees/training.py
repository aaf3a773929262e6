"""Training a tree detector, and registering it."""

from typing import Any

from eo_stats.core.records import fingerprint
from eo_stats.earth.models import figures
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.preparation import FINE_TUNING, initial_network, training_parameters
from eo_stats.earth.models.trees.dataset import TreeData
from eo_stats.earth.models.trees.task import TREE_DETECTION
from eo_stats.ml.card import Version
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry
from eo_stats.ml.trainer import train


def train_trees(
    registry: Registry,
    name: str,
    data: TreeData,
    image: Image,
    hyperparameters: Hyperparameters,
    fields: dict[str, Any],
) -> Version:
    """Train a tree detector and register it.

    Args:
        registry: Where the run and the model go.
        name: The model's registered name.
        data: The training set and its validation split.
        image: One of its images, for the bands.
        hyperparameters: The architecture, the length of training and any base model.
        fields: Fields of the model's card, such as `resolution`.
    """
    network = initial_network(TREE_DETECTION, data.classes, data, image, hyperparameters, fields)
    card = network.card
    parameters = training_parameters(card, data, data.pixels, network.batch * network.chip**2, hyperparameters)
    with registry.run(name, fingerprint(parameters)) as run:
        run.describe(parameters)
        train(
            network,
            data.data_module(network),
            parameters["steps"],
            hyperparameters.seed,
            run,
            FINE_TUNING if card.base else 1,
        )
        found = data.detections(network)
        scores = data.scores(found)
        threshold = scores.pop("threshold", card.threshold)
        pairs = list(zip(data.validation, found, strict=True))[: figures.MOST // 2]
        if examples := [
            (annotated.region.values, annotated.trees, trees[trees[:, 5] >= threshold]) for annotated, trees in pairs
        ]:
            run.log_figure("examples.png", figures.trees_figure(examples, card))
        network.card = card.model_copy(update={"threshold": threshold, "scores": scores})
        return run.register(network)
