"""Each architecture with a simulated training set, without MLflow, so that a bare GPU host can run it."""

from dataclasses import dataclass, field

import numpy as np
import shapely
import torch

from eo_stats.earth.geo.grid import Grid, Tile, offset_in, outline_of
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.dataset import LandCoverData
from eo_stats.earth.models.segmentation.learning import SegmentationDataModule
from eo_stats.earth.models.training_region import TrainingRegion, cut, statistics
from eo_stats.earth.models.trees.dataset import AnnotatedImage, TreeData
from eo_stats.ml import serialisation
from eo_stats.ml.task import task_named, tasks
from tests.earth.models.pictures import fields, grove

EVERY = [(task, name) for task, known in tasks().items() for name in known.architectures]
DATES = 12


@dataclass
class Memory:
    """A logger that keeps a training's scores and checkpoints."""

    scores: list = field(default_factory=list)
    saved: list = field(default_factory=list)

    def log(self, scores, step=None):
        self.scores.append(scores)

    def save_checkpoint(self, state):
        self.saved.append({name: value.cpu().clone() for name, value in state.items()})

    def checkpoint(self):
        return self.saved[-1] if self.saved else None


def region(values):
    box = Grid("EPSG:2154", 0.5, 64).box(Tile("", 1_400_000, -13_000_000, *values.shape[:0:-1]))
    return TrainingRegion(box, values.astype(np.float32), outline_of(box))


def picture(task, name, seed, side=320):
    """Return a simulated region that suits an architecture, and its true classes or boxes."""
    values, truth = (grove if task == "trees" else fields)(seed, side)
    return region(np.tile(values, (DATES if name == "temporal" else 1, 1, 1))), truth


def untrained(task, name):
    """Return a network with random weights, and its data module."""
    learnt, truth = picture(task, name, 0)
    architecture = task_named(task).architecture(name)[1]
    dates = DATES if name == "temporal" else 1
    if task == "trees":
        data = TreeData([AnnotatedImage(learnt, np.insert(truth, 4, 0, axis=1))], ["tree"], False, 0, shapely.Polygon())
    else:
        data = LandCoverData([learnt], [lambda box: cut(truth, *offset_in(box, learnt.box), *box.shape[::-1], 0)], 0)
    mean, std = statistics([learnt], dates)
    card = ImageCard(
        task=task,
        architecture=name,
        encoder="none",
        shape=architecture.shape,
        bands=["red", "green", "blue"][: len(mean)],
        dates=dates,
        eight_bit=task == "trees",
        mean=mean,
        std=std,
        resolution=0.5,
        classes=[str(label) for label in data.classes],
    )
    torch.manual_seed(0)
    network = serialisation.build(card)
    if task == "trees":
        return network, data.data_module(network)
    return network, SegmentationDataModule(data, network, 0).data_module()
