"""The pools in which a product's stages wait for outside services."""

from dataclasses import dataclass

UNBOUNDED = "default_pool"


@dataclass(frozen=True)
class Pools:
    """The pools of a DAG's tasks. A task has only one, so it is that of the service that it asks first or most.

    Attributes:
        search: For planning: finding the zones and the scenes.
        inputs: For reading the inputs.
        layers: For the steps that read parcels, buildings or references.
    """

    search: str = UNBOUNDED
    inputs: str = UNBOUNDED
    layers: str = UNBOUNDED

    @property
    def names(self) -> set[str]:
        """Those that bound something."""
        return {self.search, self.inputs, self.layers} - {UNBOUNDED}
