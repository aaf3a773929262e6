"""The names of spectral bands, and how their values are stored."""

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
