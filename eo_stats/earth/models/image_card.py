"""The card of a model of images: what its input must be, and where it was trained."""

import shapely
from pydantic import Field

from eo_stats.core.nomenclatures import Category
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.ml.card import Card

#: From this many metres, a pixel holds whole houses and hedges, and its near neighbours say most about it.
COARSE = 5


class ImageCard(Card):
    """What a model of images adds to every model's description.

    Attributes:
        bands: Its input bands, in order; `band3` where the training images gave no name.
        dates: How many dates of those bands it takes.
        months: The calendar months, from 1 to 12, whose images it was trained on one at a time. With some, a run
            averages its class probabilities over the trailing year.
        eight_bit: Whether it was trained on 8-bit images.
        mean: Of each band over the training images.
        std: Likewise, the standard deviation.
        resolution: The ground size of its pixels in metres, if the training images had one.
        nomenclature: The name of the nomenclature that the values belong to, if it is known.
        legend: That nomenclature's classes at the training, each with its code and its value. Format 2 had none.
        temperature: Divides the logits, so that probabilities are calibrated.
        threshold: The score from which a detection counts.
        footprint: The area whose labels it was trained or fine-tuned on, as WKT in longitude and latitude.
        reserve: Hold-out points: random longitudes and latitudes in the footprint, around which labels were masked.
        avoided: The points of an existing sample, around which labels were masked too.
    """

    bands: list[str]
    dates: int = 1
    months: list[int] = Field(default_factory=list)
    eight_bit: bool
    mean: list[float]
    std: list[float]
    resolution: float | None
    nomenclature: str | None = None
    legend: list[Category] = Field(default_factory=list)
    temperature: float = 1.0
    threshold: float = 0.3
    footprint: str | None = None
    reserve: list[tuple[float, float]] = Field(default_factory=list)
    avoided: list[tuple[float, float]] = Field(default_factory=list)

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
        """Whether it was trained on values between 0 and 1, rather than on digital numbers or 8-bit images."""
        return not self.eight_bit and sum(map(abs, self.mean)) < 2 * len(self.mean)

    def training_region(self, crs: str) -> shapely.Geometry:
        """Return the training footprint in a CRS. It is empty if the training images were not georeferenced."""
        return outline_in(shapely.from_wkt(self.footprint), LONLAT, crs) if self.footprint else shapely.Polygon()
