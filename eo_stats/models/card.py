"""What a model version carries beside its weights, to check its input and to keep its ground out of samples."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import shapely
from pydantic import BaseModel, ConfigDict

from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import ModelError
from eo_stats.core.nomenclatures import Category

FORMAT = 3
CARD_FILE, WEIGHTS_FILE = "card.json", "weights.safetensors"
#: The encoder that means random starting weights.
NO_PRETRAINING = "none"

Task = Literal["land_cover", "trees"]


@dataclass(frozen=True)
class Version:
    """One model, which never changes.

    Attributes:
        label: As users name it: `land-cover/3`.
        uri: As MLflow names it.
        run_id: The MLflow run that trained it.
    """

    label: str
    uri: str
    run_id: str = ""


class Card(BaseModel):
    """A model's description.

    Attributes:
        format: The version of this format.
        task: What it does.
        architecture: Its network's name.
        encoder: The ImageNet network that it is built on.
        shape: The sizes that its architecture leaves open.
        bands: Its input bands, in order; `band3` where the training images gave no name.
        dates: How many dates of those bands it takes.
        eight_bit: Whether it learnt from 8-bit pictures.
        mean: Of each band over the training images.
        std: Likewise, the standard deviation.
        resolution: The ground size of its pixels in metres, if the training images had one.
        classes: For land cover, the raster value of each output; for trees, the labels.
        nomenclature: The name of the nomenclature that the values belong to, if it is known.
        legend: That nomenclature's classes at the training, each with its code and its value. Format 2 had none.
        temperature: Divides the logits, so that probabilities are calibrated.
        threshold: The score from which a detection counts.
        footprint: The ground whose labels it learnt from or was tuned on, as WKT in degrees.
        reserve: Random points of that ground, as longitude and latitude, around which it saw no label.
        avoided: The points of an existing sample, around which it saw no label either.
        scores: Measured on its validation ground.
        origin: Where pretrained weights came from, with their revision.
        base: The version that it was fine-tuned from.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    task: Task
    architecture: str
    encoder: str = ""
    shape: dict[str, int] = {}
    bands: list[str]
    dates: int = 1
    eight_bit: bool
    mean: list[float]
    std: list[float]
    resolution: float | None
    classes: list[str]
    nomenclature: str | None = None
    legend: list[Category] = []
    temperature: float = 1.0
    threshold: float = 0.3
    footprint: str | None = None
    reserve: list[tuple[float, float]] = []
    avoided: list[tuple[float, float]] = []
    scores: dict[str, float] = {}
    origin: str = ""
    base: str = ""

    @classmethod
    def parse(cls, text: bytes, owner: str) -> "Card":
        """Read a card, unless a later release wrote it."""
        record = json.loads(text)
        if record.get("format", FORMAT) > FORMAT:
            raise ModelError(f"{owner} was trained by a later eo-stats. Upgrade this one.")
        return cls.model_validate(record | {"format": FORMAT})

    @classmethod
    def load(cls, folder: Path) -> "Card":
        """Read the card in a model's folder."""
        return cls.parse((folder / CARD_FILE).read_bytes(), str(folder))

    @property
    def categories(self) -> list[Category]:
        """The class of each output, if the card has a legend."""
        by_value = {str(category.value): category for category in self.legend}
        return [by_value[value] for value in self.classes] if self.legend else []

    @property
    def codes(self) -> list[str]:
        """The code of each output; without a legend, its value or its label."""
        return [category.code for category in self.categories] or self.classes

    @property
    def takes_reflectance(self) -> bool:
        """Whether it learnt from values between 0 and 1, rather than from counts or from pictures."""
        return not self.eight_bit and sum(map(abs, self.mean)) < 2 * len(self.mean)

    def ground(self, crs: str) -> shapely.Geometry:
        """Return the training ground in a CRS; it is empty if the images had no position."""
        return outline_in(shapely.from_wkt(self.footprint), LONLAT, crs) if self.footprint else shapely.Polygon()

    def summary(self, label: str) -> str:
        """Return what to tell the user of a version that has just been trained."""
        after, before = (
            ", ".join(
                f"{name.removesuffix('_before')} {value:.3f}"
                for name, value in self.scores.items()
                if name.endswith("_before") == earlier
            )
            for earlier in (False, True)
        )
        first = f"{self.base}, before fine-tuning: {before}.\n" if before else ""
        return f"{first}Registered {label}. On validation ground: {after or 'too little unseen ground to score'}."


def metric_names(metric: str, classes: list[str]) -> list[str]:
    """Return a name for each class's score, in the characters that MLflow accepts."""
    names = [re.sub(r"[^\w.-]+|\.{2,}", "_", name)[:100] for name in classes]
    return [f"{metric}_{name}" + f"_{place}" * (names.count(name) > 1) for place, name in enumerate(names, 1)]
