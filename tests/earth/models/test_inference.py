import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.earth.geo.grid import Grid, Tile, offset_in, paste
from eo_stats.earth.models.augmentation import RandomCrop
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.inference_maps import classify
from eo_stats.earth.models.sliding_window import predict_windows
from eo_stats.earth.models.training_region import TrainingRegion
from eo_stats.ml import serialisation
from eo_stats.ml.detection.boxes import matches, non_maximum_suppression
from eo_stats.ml.inference import Runner, for_inference
from eo_stats.ml.task import task_named


class Echo(torch.nn.Module):
    size, halo = 64, 32

    def __init__(self, most=99):
        super().__init__()
        self.most, self.batches = most, []

    def predict(self, images):
        if len(images) > self.most:
            raise torch.OutOfMemoryError
        assert images.shape[2] % 32 == images.shape[3] % 32 == 0
        self.batches.append(len(images))
        return [[image.clone()] for image in images]


@given(st.integers(1, 200), st.integers(1, 200), st.integers(-99, 99), st.booleans())
def test_windows_answer_for_each_pixel_once(width, height, corner, whole_image):
    box = Grid("EPSG:2154", 10, 64).box(Tile("", corner, -corner, width, height))
    values = np.arange(1, width * height + 1, dtype=np.float32).reshape(1, height, width)
    total = np.zeros_like(values)
    for window, (seen,) in predict_windows(
        Runner(Echo()), TrainingRegion(box, values, None).read, box, whole_image=whole_image
    ):
        placed = np.zeros_like(values)
        paste(seen[:, *window.inner], placed, *offset_in(window.core, box))
        total += placed
    assert (total == values).all()


def test_the_batch_shrinks_after_running_out_of_memory():
    network = Echo(most=2)
    results = Runner(network, batch_pixels=8 * 32 * 32).run((n, np.full((1, 32, 32), n, np.float32)) for n in range(20))
    assert [(tag, values.mean()) for tag, (values,) in results] == [(n, n) for n in range(20)]
    assert set(network.batches) == {2}


def card(task, architecture, **fields):
    described = {
        "bands": ["red", "green", "blue"],
        "eight_bit": True,
        "mean": [99] * 3,
        "std": [50] * 3,
        "resolution": 0.2,
    }
    described["shape"] = task_named(task).architectures[architecture].shape
    return ImageCard(
        task=task, architecture=architecture, encoder="none", **(described | {"classes": ["1", "2"]} | fields)
    )


@pytest.mark.parametrize(("task", "name"), [("land_cover", "unet"), ("trees", "compact")])
def test_the_form_for_inference_changes_no_result(task, name):
    torch.manual_seed(0)
    network, images = serialisation.build(card(task, name)), torch.rand(2, 3, 64, 64) * 255
    for parameter in network.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    network(images)
    with torch.no_grad():
        before = network.eval()(images)
        assert torch.allclose(for_inference(network)(images), before, atol=1e-3, rtol=1e-3)
    assert not [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]


@pytest.mark.parametrize("name", ["unet", "deeplabv3", "lraspp"])
def test_the_map_does_not_show_the_windows(name):
    torch.manual_seed(0)
    network = serialisation.build(card("land_cover", name))
    values = np.random.default_rng(0).uniform(0, 255, (3, 48, 48)).repeat(8, 1).repeat(8, 2).astype(np.float32)
    for _ in range(20):  # settles the norms, so that both classes are given
        network(torch.from_numpy(values[None, :, :96, :96]))
    box, maps = Grid("EPSG:2154", 10, 64).box(Tile("", 0, 0, 384, 384)), []
    for network.size in (384, 192):
        maps.append(classify(Runner(network), TrainingRegion(box, values, None).read, box))
    assert 1.01 < maps[0].mean() < 1.99
    assert (maps[0] == maps[1]).mean() > 0.98


@given(st.integers(0, 999))
def test_boxes_follow_their_pixels_through_augmentation(seed):
    image = np.zeros((1, 200, 200), np.float32)
    image[0, 95:105, 92:112] = 1
    view = RandomCrop.around(100, 100, 128, 1.3, np.random.default_rng(seed))
    rows, cols = np.nonzero(view.of(image, 0)[0] > 0.5)
    assert view.of_boxes(np.array([[92.0, 95, 112, 105]]))[0] == pytest.approx(
        [cols.min(), rows.min(), cols.max() + 1, rows.max() + 1], abs=1
    )


def test_twins_are_dropped_and_each_true_tree_is_matched_once():
    found = np.array([[0, 0, 10, 10, 0, 0.9], [1, 0, 11, 10, 0, 0.8], [8, 0, 18, 10, 0, 0.7]])
    assert non_maximum_suppression(found, found[:, 5]).tolist() == [True, False, True]
    assert matches(found, np.array([[0.0, 0, 10, 10]])).tolist() == [True, False, False]
