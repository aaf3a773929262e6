"""The pools that bound the GPU and each outside service, and which task waits in which."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from eo_stats.core.errors import ConfigError
from eo_stats.core.settings import Layer, Product, Settings, Source

GPUS_VARIABLE, GPU_QUEUE = "EO_STATS_GPUS", "gpu"
GPU, IGN, UNBOUNDED = "eo_stats_gpu", "eo_stats_ign", "default_pool"
# Two tasks at the default rates make what IGN allows one address.
_IGN_SLOTS, _SERVICE_SLOTS, _NO_GPU_SLOTS = 2, 8, 128


def number(variable: str, default: int) -> int:
    """Return a whole number from the environment."""
    text = os.environ.get(variable) or str(default)
    if not text.strip().isdecimal():
        raise ConfigError(f"{variable} is '{text}'. Set it to a whole number, or unset it.")
    return int(text)


def on_gpu() -> dict[str, Any]:
    """Return the arguments of a task that runs a network. A queue that no worker serves would hold it for ever."""
    return {"pool": GPU, **({"queue": GPU_QUEUE} if number(GPUS_VARIABLE, 0) else {})}


@dataclass(frozen=True)
class Pools:
    """The pools of a DAG's tasks. A task has only one, so it is that of the service that it asks first or most.

    Attributes:
        search: For finding the zones and the scenes.
        pixels: For reading the imagery.
        layers: For the steps that read parcels, buildings or references.
    """

    search: str = UNBOUNDED
    pixels: str = UNBOUNDED
    layers: str = UNBOUNDED

    @property
    def names(self) -> set[str]:
        """Those that bound something."""
        return {self.search, self.pixels, self.layers} - {UNBOUNDED}

    @classmethod
    def of(cls, settings: Settings | None, product: str | None = None) -> "Pools":
        """Return those of one product, or of a DAG that may run any."""
        products = [own for key, own in settings.products.items() if product in (None, key)] if settings else []
        if settings is None or not products:
            return cls()
        sources = [settings.sources[name] for own in products for name in own.sources]
        services = list(filter(None, map(_service, sources)))
        pixels = IGN if IGN in services else next(iter(services), UNBOUNDED)
        asks_ign = settings.territory.file is None or any(zones.ign for zones in settings.zones.values())
        asks_ign |= any(source.kind == "bd-ortho" and (not source.flights or source.flights.ign) for source in sources)
        return cls(IGN if asks_ign else pixels, pixels, IGN if any(map(ign_layers, products)) else UNBOUNDED)


def ign_layers(product: Product) -> list[str]:
    """Return the layers that a product's runs take from IGN, apart from its zones and its training."""
    own = [value for _, value in product if isinstance(value, Layer)]
    return [layer.ign for layer in (*own, *product.reference) if layer.ign]


def _service(source: Source) -> str | None:
    if source.kind == "bd-ortho":
        return None if source.tiles else IGN
    host = urlsplit(source.url).hostname if source.kind == "stac" else None
    return host and "eo_stats_" + re.sub(r"\W", "_", host)


def first_slots(pool: str) -> int:
    """Return the slots that a pool starts with."""
    if pool == GPU:
        return number(GPUS_VARIABLE, 0) or (1 if Path("/dev/nvidiactl").exists() else _NO_GPU_SLOTS)
    return _IGN_SLOTS if pool == IGN else _SERVICE_SLOTS
