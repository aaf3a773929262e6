"""The names of spectral bands, and how their values are stored."""

import re
from collections.abc import Sequence
from typing import Literal

#: Whose band numbers a file uses: Sentinel-2's, those of Landsat 4 to 7, or those of Landsat 8 and 9.
Instrument = Literal["msi", "tm", "oli"]

#: Sentinel-2's band numbers, with the STAC common names that the product uses.
SENTINEL_2 = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "nir09",
    "B11": "swir16",
    "B12": "swir22",
}
LANDSAT: dict[Instrument, dict[int, str]] = {
    "tm": {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir16", 7: "swir22"},
    "oli": {1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir16", 7: "swir22"},
}
_NUMBERED = re.compile(r"(?P<level>S[RT]_)?B(?P<number>\d\d?|8A)")
_IN_NAME: dict[Instrument, re.Pattern[str]] = {
    "msi": re.compile(r"(?<![a-z0-9])s2[a-d]?(?![a-z0-9])|sentinel[ _-]?2"),
    "tm": re.compile(r"(?<![a-z0-9])l[te]?0?[457](?![a-z0-9])|landsat[ _-]?0?[457](?!\d)"),
    "oli": re.compile(r"(?<![a-z0-9])(l[co]?0?[89]|l30)(?![a-z0-9])|landsat[ _-]?0?[89](?!\d)"),
}
# In metres. Landsat is coarser, and the commercial satellites, whose B1 is blue, are finer.
_SENTINEL_PIXELS = (8, 25)
_ALIASES = {number.lower(): name for number, name in SENTINEL_2.items()} | {
    "rouge": "red",
    "vert": "green",
    "bleu": "blue",
    "pir": "nir",
    "swir1": "swir16",
    "swir2": "swir22",
}

# ESA's own encoding: it keeps slightly negative reflectance, and leaves 0 for no data.
REFLECTANCE_SCALE = 1e-4
REFLECTANCE_OFFSET = -0.1


def band_name(text: str) -> str:
    """Return a band's common name, given that or its Sentinel-2 number."""
    key = text.strip().lower()
    return _ALIASES.get(key, key)


def instrument_of(labels: Sequence[str], file_name: str, metres: float) -> Instrument | None:
    """Infer which instrument's numbering band names such as `B4` or `SR_B4` follow; None if it is unclear.

    Args:
        labels: What the file calls its bands.
        file_name: Often names the satellite.
        metres: The side of a pixel.
    """
    numbered = [found for label in labels if (found := _NUMBERED.fullmatch(label.strip()))]
    numbers = {found["number"] for found in numbered}
    named = [instrument for instrument, pattern in _IN_NAME.items() if pattern.search(file_name.lower())]
    landsat = next((instrument for instrument in named if instrument != "msi"), None)
    if any(found["level"] for found in numbered):
        # Landsat 4 to 7 measure heat in band 6.
        if {"SR_B6", "ST_B10", "SR_QA_AEROSOL"} & set(labels):
            return "oli"
        return "tm" if {"ST_B6", "SR_ATMOS_OPACITY"} & set(labels) or {"1", "5", "7"} <= numbers else landsat
    padded = any(number.startswith("0") for number in numbers)
    if numbers & {"8A", "12"} or (padded and not landsat):
        return "msi"
    # B1 to B6 may be no more than the positions of the bands in the file.
    if not numbers or (len(numbers) < 7 and numbers == {str(position) for position in range(1, len(numbers) + 1)}):
        return None
    if len(named) == 1:
        return named[0]
    if "landsat" in file_name.lower() or "QA_PIXEL" in labels:
        return None
    return "msi" if "SCL" in labels or _SENTINEL_PIXELS[0] < metres < _SENTINEL_PIXELS[1] else None


def common_names(labels: Sequence[str], file_name: str, metres: float) -> list[str]:
    """Return the common name of each band of a file. See `instrument_of`."""
    instrument = instrument_of(labels, file_name, metres)
    return [_common_name(label, instrument) for label in labels]


def _common_name(label: str, instrument: Instrument | None) -> str:
    found = _NUMBERED.fullmatch(label.strip())
    if found is None or instrument is None:
        return band_name(label)
    if instrument == "msi":
        return SENTINEL_2.get(f"B{found['number']:0>2}", label.lower())
    return LANDSAT[instrument].get(int(found["number"]), label.lower())
