"""A GPU that torch calls available, but has no kernels for. It is simulated."""

import pytest
import torch

from eo_stats.core import progress
from eo_stats.core.errors import ModelError
from eo_stats.ml.inference import Runner, best_device, gpu_fault


@pytest.fixture(autouse=True)
def old_gpu(monkeypatch):
    def fail(*_, device):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nAdvice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    gpu_fault.cache_clear()
    yield
    gpu_fault.cache_clear()


def test_networks_run_on_the_cpu_and_one_message_says_why(monkeypatch):
    said = []
    monkeypatch.setattr(progress, "listeners", [lambda _, message: said.append(message)])
    assert best_device().type == Runner(torch.nn.Identity()).device.type == "cpu"
    (message,) = said
    assert "for execution on the device), so networks run on the CPU" in message


def test_it_is_refused_if_asked_for():
    with pytest.raises(ModelError, match=r"cannot run on this GPU.*no kernel image"):
        Runner(torch.nn.Identity(), torch.device("cuda"))
