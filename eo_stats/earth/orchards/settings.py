"""The table `[orchards]` of the settings."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from eo_stats.core.settings import TextList, comma_separated
from eo_stats.earth.settings import ImagerySettings, ImageryTraining, Layer, Reference


class HoldingsLayer(Layer):
    """Parcels, with the holding that farms each."""

    column: str = "holding"


class DeclaredLayer(Layer):
    """Declared orchards, with the column of their species if it is not the RPG's."""

    column: str | None = None


class OrchardReference(Reference):
    """The true trees of one month and, for the area, the true outlines of the orchards."""

    outlines: Layer | None = None


class OrchardSettings(ImagerySettings):
    """Areas of orchards, and their numbers of trees."""

    bands: TextList = Field(default=["red", "green", "blue"], min_length=1)
    resolution: float = Field(default=0.2, gt=0)
    model: str = "trees"
    tile_size: int = Field(default=4096, ge=64, le=8192, multiple_of=32)
    plot_size: int = Field(default=40, ge=10, le=1000)
    holdings: HoldingsLayer | None = None
    parcels: DeclaredLayer | None = None
    density_classes: Annotated[list[Annotated[int, Field(gt=0)]], BeforeValidator(comma_separated)] = Field(
        default=[140, 400, 1600], min_length=1, max_length=20
    )
    reference: Sequence[OrchardReference] = []

    @field_validator("training")
    @classmethod
    def _annotated_area(cls, training: ImageryTraining | None) -> ImageryTraining | None:
        if training and (training.area is None or len(training.labels) > 1):
            raise ValueError("give one layer of trees in 'labels', and in 'area' the region where every tree is in it.")
        return training
