"""Sentinel-2 L2A items, whose reflectance offset depends on the provider and the baseline."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import SENTINEL_2
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources.scenes import Asset, Scene

ESA_OFFSET = -0.1
#: The first processing baseline whose values hold that offset.
OFFSET_BASELINE = 4
BASELINE_IN_NAME = re.compile(r"_N(\d\d)(\d\d)_")
# SCL's dark area, shadow, vegetation and water: surfaces that reflect little red light.
_DARK_CLASSES = (2, 3, 4, 6)
#: With bare soil and unclassified pixels, all of SCL's classes that are neither cloud, snow nor missing.
SURFACE_CLASSES = (*_DARK_CLASSES, 5, 7)
_TOO_DARK = 800


class UndecidedOffsetError(InputError):
    """Nothing tells whether ESA's offset is still in a scene."""


def asset_keys(band: str) -> list[str]:
    """Return the STAC asset keys that providers use for a band, given its common name, the finest first."""
    number = {name: number for number, name in SENTINEL_2.items()}.get(band, band.upper())
    return [band, number, *(f"{number}_{metres}m" for metres in (10, 20, 60))]


def describe(item: dict[str, Any], files: dict[str, Asset]) -> dict[str, Any]:
    """Return the fields of a `Scene` that are particular to Sentinel-2.

    Args:
        item: The STAC item.
        files: Its bands, with the scales and offsets that the item states.

    Raises:
        InputError: If the item gives neither its processing baseline nor the bands' scale.
    """
    properties = item["properties"]
    named = BASELINE_IN_NAME.search(properties.get("s2:product_uri") or item["id"])
    baseline = str(properties.get("s2:processing_baseline") or properties.get("processing:version") or "")
    if not re.fullmatch(r"\d+\.\d+", baseline):
        baseline = f"{named[1]}.{named[2]}" if named else ""
    removed = properties.get("earthsearch:boa_offset_applied")
    if baseline or removed:
        # The item's scales are no guide: Earth Search states an offset that it has already removed.
        offset = ESA_OFFSET if not removed and float(baseline) >= OFFSET_BASELINE else 0.0
        files = {band: replace(file, scale=1e-4, offset=offset) for band, file in files.items()}
    elif any(file.scale == 1 for file in files.values()):
        raise InputError(
            f"The item {item['id']} gives neither its processing baseline nor its bands' scale and offset, so its "
            "reflectance is unknown. Add s2:processing_baseline to it."
        )
    return {
        "assets": {band: replace(file, nodata=0) for band, file in files.items()},
        "rank": f"{float(baseline or 0):05.2f}_{properties.get('s2:generation_time', '')}",
        "offset_in_doubt": removed is False and float(baseline or 0) >= OFFSET_BASELINE,
    }


def measure_offset(scene: Scene, reader: Reader) -> float:
    """Decide from the pixels whether ESA's offset of 1000 is still in a scene's digital numbers.

    With the offset, no value lies far below 1000, which would be a negative reflectance. Without it, dark surfaces
    do.

    Returns:
        The offset to add to the scaled values: `ESA_OFFSET`, or 0 if the provider has removed it.

    Raises:
        UndecidedOffsetError: If the scene has too few dark pixels to tell.
    """
    band = next((name for name in ("red", "blue", "green") if name in scene.assets), next(iter(scene.assets)))
    assert scene.mask is not None
    values = overview(scene.assets[band], reader)
    classes = overview(scene.mask, reader)
    dark = values[(values > 0) & np.isin(classes, _DARK_CLASSES)]
    if not np.isin(classes, SURFACE_CLASSES).any() or not values.any():
        return ESA_OFFSET  # wholly cloudy: none of its values will be used
    if is_too_dark_for_offset(values) or (len(dark) >= 200 and np.mean(dark < _TOO_DARK) >= 0.02):
        return 0.0
    visible = band in ("red", "blue", "green")
    if visible and len(dark) >= 200 and np.mean(dark < _TOO_DARK) < 0.002 and np.percentile(dark, 2) < 2000:
        return ESA_OFFSET
    raise UndecidedOffsetError(
        f"Neither the metadata nor the pixels of {scene.id} tell whether its reflectance offset was removed. "
        "Use its copy in sentinel-2-c1-l2a, or leave it out (the source's 'exclude' list)."
    )


def is_too_dark_for_offset(counts: np.ndarray) -> bool:
    """Tell whether 1% or more of some digital numbers would be clearly negative reflectance with the offset."""
    valid = counts[counts > 0]
    return bool(valid.size and np.mean(valid < _TOO_DARK) >= 0.01)


def overview(band: Asset, reader: Reader) -> np.ndarray:
    """Read a whole band, resampled to 512 x 512 pixels, without applying its scale."""
    return reader.use(band.href, lambda dataset: dataset.read(band.index, out_shape=(512, 512)))


def with_offset(scene: Scene, offset: float) -> Scene:
    """Return a scene whose bands have the offset that `measure_offset` found."""
    assets = {band: replace(asset, offset=offset) for band, asset in scene.assets.items()}
    return replace(scene, assets=assets, offset_in_doubt=False, note=f"offset {offset} found from the pixels")
