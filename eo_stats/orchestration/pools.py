"""The pools that bound the GPU and each outside service, and which task waits in which."""

import os
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from eo_stats.core.errors import ConfigError
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import Product, all_products, set_up
from eo_stats.pipeline.resources import UNBOUNDED, Pools

GPUS_VARIABLE = "EO_STATS_GPUS"
GPU_QUEUE = "gpu"
GPU = "eo_stats_gpu"
_SERVICE_SLOTS = 8
_NO_GPU_SLOTS = 128


def number(variable: str, default: int) -> int:
    """Return a whole number from the environment."""
    text = os.environ.get(variable) or str(default)
    if not text.strip().isdecimal():
        raise ConfigError(f"{variable} is '{text}'. Set it to a whole number, or unset it.")
    return int(text)


def on_gpu() -> dict[str, Any]:
    """Return the arguments of a task that runs a network. A queue that no worker serves would hold it for ever."""
    return {"pool": GPU, **({"queue": GPU_QUEUE} if number(GPUS_VARIABLE, 0) else {})}


def first_slots(pool: str) -> int:
    """Return the slots that a pool starts with."""
    if pool == GPU:
        return number(GPUS_VARIABLE, 0) or (1 if Path("/dev/nvidiactl").exists() else _NO_GPU_SLOTS)
    return min((own.pool_slots[pool] for own in all_products() if pool in own.pool_slots), default=_SERVICE_SLOTS)


def pools_for(workspace: Workspace | None, product: Product | None = None) -> Pools:
    """Return the pools of one product or, for a DAG that may run any, the narrowest of each kind."""
    if workspace is None:
        return Pools()
    each = [own.pools(workspace) for own in set_up(workspace) if product in (None, own)]

    def narrowest(names: Iterable[str]) -> str:
        return min((name for name in names if name != UNBOUNDED), key=first_slots, default=UNBOUNDED)

    return Pools(*(narrowest(getattr(pools, kind.name) for pools in each) for kind in fields(Pools)))
