"""Training a segmentation network, and registering it."""

from typing import Any

import numpy as np

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.records import fingerprint
from eo_stats.earth.models import figures
from eo_stats.earth.models.image import Image
from eo_stats.earth.models.preparation import FINE_TUNING, base_card, initial_network, training_parameters
from eo_stats.earth.models.segmentation.dataset import Block, LandCoverData
from eo_stats.earth.models.segmentation.learning import SegmentationDataModule, class_iou, scores_of
from eo_stats.earth.models.segmentation.networks import Segmenter
from eo_stats.earth.models.segmentation.self_training import NoLogger, needs_pseudo_labels, with_pseudo_labels
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.earth.models.training_region import cut
from eo_stats.ml.card import Version, metric_names
from eo_stats.ml.hyperparameters import Hyperparameters
from eo_stats.ml.registry import Registry
from eo_stats.ml.trainer import train


def train_land_cover(
    registry: Registry,
    name: str,
    data: LandCoverData,
    image: Image,
    hyperparameters: Hyperparameters,
    nomenclature: Nomenclature | None,
) -> Version:
    """Train a land-cover model and register it.

    Args:
        registry: Where the run and the model go.
        name: The model's registered name.
        data: The training set and its validation split.
        image: One of its images, for the bands and the resolution.
        hyperparameters: The architecture and the length of training.
        nomenclature: The classes of the labels, if they are known.
    """
    fields: dict[str, Any] = {"reserve": data.reserve.tolist(), "avoided": data.avoided.tolist()}
    base = base_card(hyperparameters)
    if months := {month for region in data.regions for month in region.months}:
        fields["months"] = sorted(months.union(base.months if base else ()))
    if nomenclature:
        fields |= {"nomenclature": nomenclature.name, "legend": nomenclature.classes}
    network = initial_network(
        SEGMENTATION, [str(value) for value in data.classes], data, image, hyperparameters, fields
    )
    assert isinstance(network, Segmenter)
    card = network.card
    module = SegmentationDataModule(data, network, hyperparameters.seed)
    parameters = training_parameters(card, data, int(data.totals.sum()), module.pixels_per_step, hyperparameters)
    with registry.run(name, fingerprint(parameters)) as run:
        run.describe(parameters)
        before = {f"{key}_before": value for key, value in scores_of(module.confusion()).items()} if card.base else {}
        rate_multiplier = FINE_TUNING if card.base else 1
        steps = parameters["steps"]
        if needs_pseudo_labels(data):
            train(network, module.data_module(), max(steps // 2, 1), hyperparameters.seed, NoLogger(), rate_multiplier)
            module = SegmentationDataModule(with_pseudo_labels(data, network), network, hyperparameters.seed)
        train(network, module.data_module(), steps, hyperparameters.seed, run, rate_multiplier)
        temperature = module.calibrate()
        confusion = module.confusion()
        by_class = dict(zip(metric_names("iou", card.codes), class_iou(confusion), strict=True))
        run.log({key: float(value) for key, value in by_class.items() if not np.isnan(value)})
        run.log_json("confusion.json", {"classes": card.codes, "rows_true_columns_predicted": confusion.tolist()})
        examples = [_example(module, block) for block in data.validation[: figures.MOST]]
        if examples:
            run.log_figure("confusion.png", figures.confusion_figure(confusion, card))
            run.log_figure("examples.png", figures.maps_figure(examples, card))
        network.card = card.model_copy(update={"temperature": temperature, "scores": before | scores_of(confusion)})
        return run.register(network)


def _example(module: SegmentationDataModule, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a validation block's bands, its class numbers and the predicted ones."""
    height, width = block.labels.shape
    image = module.data.regions[block.region].values
    values = cut(image, block.col, block.row, width, height, np.nan)
    return values, block.labels, module.logits_of(block, image).sum(0).argmax(-1)
