import copy

import numpy as np
import pytest
import torch

from eo_stats.earth.models.segmentation.inference_maps import classify
from eo_stats.earth.models.trees.find import find_trees
from eo_stats.ml import serialisation, trainer
from eo_stats.ml.detection.boxes import matches
from eo_stats.ml.inference import Runner, for_inference
from tests.earth.models.networks import EVERY, Memory, picture, untrained

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def predict(network, device, ground):
    runner = Runner(for_inference(copy.deepcopy(network)), torch.device(device))
    return (find_trees if network.card.task == "trees" else classify)(runner, ground.read, ground.box)


@pytest.mark.parametrize(("task", "name"), EVERY)
def test_a_model_trained_on_the_gpu_gives_the_same_results_on_the_cpu(task, name, tmp_path):
    network, data_module = untrained(task, name)
    trainer.train(network, data_module, 600 if name == "deepforest" else 200, 0, Memory())
    serialisation.save(network, tmp_path)
    saved, (unseen, truth) = serialisation.load(tmp_path), picture(task, name, 1, 640)
    on_cpu, on_gpu = (predict(saved, device, unseen) for device in ("cpu", "cuda"))
    if task == "trees":
        assert matches(on_gpu, truth.astype(float)).sum() > 0.9 * len(truth)
        assert matches(on_gpu, on_cpu).sum() >= 0.99 * max(len(on_cpu), len(on_gpu))
    else:
        assert (on_gpu == truth).mean() > 0.6  # the coarse heads blur the squares' edges
        assert (on_gpu == on_cpu).mean() > 0.99


def test_a_training_resumes_on_the_gpu(monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    (whole, data_module), logger = untrained("land_cover", "unet"), Memory()
    trainer.train(whole, data_module, 30, 0, logger)
    (resumed, data_module), later = untrained("land_cover", "unet"), Memory(saved=logger.saved[:20])
    trainer.train(resumed, data_module, 30, 0, later)
    assert len(later.saved) == 30
    assert later.scores[-1]["accuracy"] == pytest.approx(logger.scores[-1]["accuracy"], abs=0.02)


@pytest.mark.parametrize(("task", "name"), [("land_cover", "unet"), ("trees", "compact")])
def test_a_seed_gives_the_same_model_again(task, name):
    weights = []
    for _ in range(2):
        network, data_module = untrained(task, name)
        trainer.train(network, data_module, 30, 0, Memory())
        weights.append(torch.cat([value.flatten() for value in network.parameters()]))
    assert torch.equal(*weights)


def test_a_gpu_with_little_memory_takes_smaller_batches():
    network = for_inference(untrained("land_cover", "unet")[0])
    windows = [(n, np.random.default_rng(n).uniform(0, 3000, (2, 1024, 1024)).astype(np.float32)) for n in range(20)]
    roomy = [parts[0] for _, parts in Runner(network).run(windows)]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
    try:
        tight = [parts[0] for _, parts in Runner(network).run(windows)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (np.stack(roomy) == np.stack(tight)).mean() > 0.99
