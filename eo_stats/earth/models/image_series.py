"""An image time series, read as one image whose gaps take the nearest date's values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import ModelError
from eo_stats.earth.geo.bands import band_name
from eo_stats.earth.models.image import Image

MONTHS = 12
_DATED = re.compile(r"(?P<band>.+)_(?:t(?P<step>\d+)|(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2]))")


@dataclass(frozen=True)
class Series(Image):
    """An image with the same bands on each date. `read` gives the first date's bands, then the second's.

    Monthly series run from January to December, whichever month is the latest, so that one model serves all year.

    Attributes:
        images: One for each date; None where there is none.
    """

    images: Sequence[Image | None] = ()

    @classmethod
    def of(cls, name: str, images: Sequence[Image | None]) -> Series:
        """Stack images that share a pixel grid, one for each date, with None for a date that has no image."""
        first = next(image for image in images if image)
        alike = [image and image.with_bands(list(first.bands), first.name) for image in images]
        return cls(name, first.reader, first.files, first.bands, first.eight_bit, images=alike)

    @property
    def title(self) -> str:
        """The title of its first image."""
        return next(image for image in self.images if image).title

    @property
    def dates(self) -> int:
        """How many dates there are, with or without data."""
        return len(self.images)

    def read(self, box: GeoBox) -> np.ndarray:
        """Read the series onto a grid, as float32 (dates x bands, rows, columns), with its gaps filled."""
        values = np.empty((self.dates, len(self.bands), *box.shape), np.float32)
        for date, image in zip(values, self.images, strict=True):
            date[:] = image.read(box) if image else np.nan
        return fill_dates(values).reshape(-1, *box.shape)

    def pixel_sample(self) -> np.ndarray:
        """Return a sample of valid pixels from all the dates, as (bands, pixels)."""
        return np.concatenate([image.pixel_sample() for image in self.images if image], axis=1)

    def with_bands(self, wanted: Sequence[str], owner: str) -> Series:
        """Select the same bands on each date; see `Image.with_bands`."""
        return Series.of(self.name, [image and image.with_bands(wanted, owner) for image in self.images])


def dated(image: Image) -> Image:
    """Return an image as a series if its bands are named like `red_2024-06` or `red_t03`, and otherwise as it is.

    Raises:
        ModelError: If its bands span more than twelve months.
    """
    matches = [match for name in image.bands if (match := _DATED.fullmatch(name))]
    if len(matches) < len(image.bands):
        return image
    by_date: dict[tuple[int, int], dict[str, int]] = {}
    for match in matches:
        date = (int(match["year"] or 0), int(match["month"] or match["step"]))
        by_date.setdefault(date, {})[band_name(match["band"])] = image.bands[match.string]
    images = {date: replace(image, bands=bands) for date, bands in sorted(by_date.items())}
    if not matches[0]["year"]:
        return Series.of(image.name, list(images.values()))
    first_year, first_month = min(images)
    last_year, last_month = max(images)
    if (last_year - first_year) * MONTHS + last_month - first_month >= MONTHS:
        raise ModelError(f"The bands of {image.name} span more than twelve months. Keep the latest twelve.")
    by_month = {month: monthly for (_, month), monthly in images.items()}
    return Series.of(image.name, [by_month.get(month) for month in range(1, MONTHS + 1)])


def fill_dates(values: np.ndarray) -> np.ndarray:
    """Fill the gaps of a time series with the values of the nearest valid date, in place.

    The dates wrap around: December is next to January. A pixel without any valid date stays NaN.

    Args:
        values: Shape (dates, bands, ...). NaN in the first band marks a gap.

    Returns:
        `values` itself.
    """
    count = len(values)
    present = ~np.isnan(values[:, 0])
    gaps = ~present & present.any(0)
    for date in np.flatnonzero(gaps.reshape(count, -1).any(1)):
        for other in (date + sign * distance for distance in range(1, count // 2 + 1) for sign in (-1, 1)):
            taken = gaps[date] & present[other % count]
            np.copyto(values[date], values[other % count], where=taken)
            gaps[date] &= ~taken
            if not gaps[date].any():
                break
    return values
