"""The table `[cadastre]` of the settings."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from eo_stats.core.settings import TextList, comma_separated
from eo_stats.earth.settings import ImagerySettings, Layer


class CadastreSettings(ImagerySettings):
    """Detected buildings set against the recorded ones."""

    bands: TextList = Field(default=["red", "green", "blue"], min_length=1)
    resolution: float = Field(default=0.5, gt=0, le=3)
    model: str = "buildings"
    parcels: Layer
    buildings: Layer
    building_classes: Annotated[list[int], BeforeValidator(comma_separated)] = []
    max_shift: float = Field(default=5, ge=0, le=30)
    min_area: float = Field(default=20, gt=0)

    @model_validator(mode="after")
    def _no_sample(self) -> Self:
        if {"sample", "reference"} & self.model_fields_set:
            raise ValueError("the cadastre check has no sample. Remove 'sample' and 'reference'.")
        return self
