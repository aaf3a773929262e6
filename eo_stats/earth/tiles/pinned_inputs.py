"""The files that a run of imagery reads, which must not change under it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.settings import Layer, Reference, TrainingLabels, earth_settings, imagery_settings
from eo_stats.earth.sources.layers import Layers


def pinned_inputs(workspace: Workspace, product: str, year: int) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Return the crosswalks that a product's layers name, and the version of each layer."""
    settings = earth_settings(workspace)
    own = imagery_settings(workspace, product)
    sources = [settings.sources[name] for name in own.sources]
    layers = list(_layers_in([settings.territory, settings.zones, sources, own]))
    crosswalks = [layer.crosswalk for layer in layers if isinstance(layer, TrainingLabels) and layer.crosswalk]
    versions: dict[str, dict[str, str]] = {}
    for layer in layers:
        # A layer that is absent may never be needed, as the labels of a model that is already trained.
        with suppress(InputError):
            versions |= Layers(workspace, _year_of(layer, year)).pin(layer)
    return crosswalks, versions


def _year_of(layer: Layer, year: int) -> int:
    return Month.parse(layer.period).year if isinstance(layer, Reference) else year


def _layers_in(value: Any) -> Iterator[Layer]:
    if isinstance(value, Layer):
        yield value
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    for inner in value if isinstance(value, list) else ():
        yield from _layers_in(inner)
