"""The bands of a composite: measured ones, spectral indices and the count of clear observations."""

from collections.abc import Sequence

import numpy as np

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import REFLECTANCE_OFFSET, REFLECTANCE_SCALE, band_name
from eo_stats.earth.geo.cogs import Band

#: Each index is (a - b) / (a + b) of these bands.
INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir16"),
    "ndmi": ("nir", "swir16"),
    "nbr": ("nir", "swir22"),
}
CLEAR = "clear"
# -1 is stored as 1, since 0 means no data.
_INDEX_SCALE = 1e-4
_INDEX_OFFSET = -1.0001


class BandSpecification:
    """The bands that a user asked for, and the measured ones that they need.

    Attributes:
        bands: The common names of the bands asked for, which may include spectral indices and `clear`.
        measured: The bands to read from the scenes.
    """

    def __init__(self, bands: Sequence[str]) -> None:
        self.bands = [band_name(band) for band in bands if band.strip()]
        duplicates = [band for band in self.bands if self.bands.count(band) > 1]
        if duplicates:
            raise InputError(f"The band '{duplicates[0]}' is asked for twice. Name it once.")
        # The narrow infrared band serves the indices where it is the one asked for.
        self._nir = "nir08" if "nir08" in self.bands and "nir" not in self.bands else "nir"
        self.measured = list(dict.fromkeys(name for band in self.bands for name in self._needs(band)))
        if not self.measured:
            raise InputError("No spectral band is asked for. Name some, as in red,nir.")

    def _needs(self, band: str) -> list[str]:
        if band in INDICES:
            return [self._nir if name == "nir" else name for name in INDICES[band]]
        return [] if band == CLEAR else [band]

    @property
    def encodings(self) -> list[Band]:
        """The scale and offset with which each band is stored."""
        special = dict.fromkeys(INDICES, (_INDEX_SCALE, _INDEX_OFFSET)) | {CLEAR: (1.0, 0.0)}
        return [Band(band, *special.get(band, (REFLECTANCE_SCALE, REFLECTANCE_OFFSET))) for band in self.bands]

    def apply(self, composite: np.ndarray) -> np.ndarray:
        """Compute the bands that were asked for.

        Args:
            composite: Shape (measured + 1, rows, columns), as `Compositor.blocks` yields it.

        Returns:
            Shape (bands, rows, columns), as uint16 in the `encodings`, with 0 for no data.
        """
        if self.bands == [*self.measured, CLEAR][: len(self.bands)]:
            return composite[: len(self.bands)]
        planes = dict(zip([*self.measured, CLEAR], composite, strict=True))
        return np.stack(
            [
                _index(*(planes[name] for name in self._needs(band))) if band in INDICES else planes[band]
                for band in self.bands
            ]
        )


def _index(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Over water, reflectance can be negative, which would put the ratio outside -1 to 1.
    a, b = (
        (band * np.float32(REFLECTANCE_SCALE) + np.float32(REFLECTANCE_OFFSET)).clip(1e-4) for band in (first, second)
    )
    stored = ((a - b) / (a + b) - np.float32(_INDEX_OFFSET)) / np.float32(_INDEX_SCALE) + np.float32(0.5)
    return stored.clip(1).astype(np.uint16) * (first != 0)
