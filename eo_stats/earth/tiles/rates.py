"""What a product of imagery costs for each pixel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rates:
    """Measured on two cores with the default network: see docs/performance.md.

    Attributes:
        seconds_per_megapixel: Of its model's work.
        bytes_per_pixel: Of the maps that it stores.
        labels_by_part: Whether a training fetches labels for each part of its area, rather than for all at once.
        area_from_labels: Whether it fetches the whole territory's labels to choose that area.
    """

    seconds_per_megapixel: float
    bytes_per_pixel: float
    labels_by_part: bool = False
    area_from_labels: bool = False
