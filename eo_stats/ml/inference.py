"""The loop that moves batches through a network. It needs only torch and numpy."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from eo_stats.core import progress
from eo_stats.core.errors import ModelError

# A GPU needs many pixels at once to be busy; a CPU is fastest on one window.
_GPU_BATCH_PIXELS = 16 * 1024**2


@functools.cache
def gpu_fault() -> str | None:
    """Run one small kernel on the GPU, and return why it fails. torch calls a GPU available even if it is too old."""
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except torch.OutOfMemoryError:
        raise  # it works, but is busy: a retry is better than days on the CPU
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def best_device() -> torch.device:
    """Return the GPU if there is one that works, else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := gpu_fault():
        _announce_fallback(fault)
        return torch.device("cpu")
    return torch.device("cuda")


@functools.cache
def _announce_fallback(fault: str) -> None:
    progress.done(
        f"torch {torch.__version__} cannot run on this GPU ({fault}), so networks run on the CPU. "
        "If the GPU is an old one, install a build of torch that supports it."
    )


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the hardware computes in bfloat16; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name, False) for name in ("avx512_bf16", "amx_tile"))


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Return the context for the fastest precision."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def for_inference(network: Any) -> Any:
    """Merge each batch norm into the convolution declared just before it. It can then neither train nor be saved."""
    for parent in list(network.eval().modules()):
        for (name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            is_norm = type(norm).__name__ in ("BatchNorm2d", "FrozenBatchNorm2d")
            if type(conv) is nn.Conv2d and is_norm and conv.out_channels == len(norm.running_mean):
                setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return network


class Runner:
    """Runs a network whose `predict` turns (images, bands, rows, columns) into arrays for each image.

    Args:
        network: It is moved to the device.
        device: By default, the GPU if there is one that works.
        batch_pixels: The most rows x columns in a batch, summed over its windows. By default, one window on a CPU.
    """

    def __init__(self, network: Any, device: torch.device | None = None, batch_pixels: int | None = None) -> None:
        self.device = device or best_device()
        if self.device.type == "cuda" and (fault := gpu_fault()):
            raise ModelError(f"torch {torch.__version__} cannot run on this GPU ({fault}). Use the CPU.")
        self.network = network.to(self.device, memory_format=torch.channels_last)
        self._on_gpu = self.device.type == "cuda"
        self._batch_pixels = batch_pixels or (_GPU_BATCH_PIXELS if self._on_gpu else 1)
        self._uploads = torch.cuda.Stream(self.device) if self._on_gpu else None

    def run[Tag](self, windows: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, list[np.ndarray]]]:
        """Run the network on some windows.

        Args:
            windows: Each is any tag, and an array of (bands, rows, columns). Consecutive ones of one shape are batched.

        Yields:
            Each window's tag, with the arrays that the network's `predict` gives for it, in order.
        """
        self.network.eval()
        waiting = None
        for tags, batch in self._batches(windows):
            # On a GPU this batch is queued before the last one's results are awaited, so they overlap.
            queued = (tags, self._predict(batch), self._record_event())
            if waiting:
                yield from _collect(*waiting)
            waiting = queued
        if waiting:
            yield from _collect(*waiting)

    def _batches[Tag](self, windows: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[list[Tag], torch.Tensor]]:
        for shape, alike in itertools.groupby(windows, key=lambda window: window[1].shape):
            while group := list(itertools.islice(alike, max(1, self._batch_pixels // math.prod(shape[1:])))):
                arrays = [torch.from_numpy(values) for _, values in group]
                if len(arrays) == 1 and not self._on_gpu:
                    batch = arrays[0][None]
                else:
                    pinned = torch.empty((len(arrays), *shape), dtype=arrays[0].dtype, pin_memory=self._on_gpu)
                    batch = torch.stack(arrays, out=pinned)
                yield [tag for tag, _ in group], batch

    def _predict(self, batch: torch.Tensor) -> list[list[torch.Tensor]]:
        try:
            with torch.inference_mode(), mixed_precision(self.device):
                results = self.network.predict(self._upload(batch))
                return [[part.to("cpu", non_blocking=self._on_gpu) for part in image] for image in results]
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        half = len(batch) // 2
        self._batch_pixels = half * math.prod(batch.shape[2:])
        torch.cuda.empty_cache()
        return self._predict(batch[:half]) + self._predict(batch[half:])

    def _upload(self, batch: torch.Tensor) -> torch.Tensor:
        if self._uploads is None:
            return batch
        with torch.cuda.stream(self._uploads):
            uploaded = batch.to(self.device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self._uploads)
        uploaded.record_stream(torch.cuda.current_stream())
        return uploaded

    def _record_event(self) -> Any:
        """Return what to wait on for the work that is queued on the GPU; None on a CPU."""
        return torch.cuda.current_stream().record_event() if self._on_gpu else None


def _collect[Tag](
    tags: list[Tag], results: list[list[torch.Tensor]], event: Any
) -> Iterator[tuple[Tag, list[np.ndarray]]]:
    if event is not None:
        event.synchronize()
    for tag, parts in zip(tags, results, strict=True):
        yield tag, [part.numpy() for part in parts]
