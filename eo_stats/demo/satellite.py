"""Simulated Sentinel-2 scenes, in the format of Earth Search's `sentinel-2-c1-l2a`."""

import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import cv2
import numpy as np
import shapely

from eo_stats.core.periods import Month
from eo_stats.demo.world import CRS, World, smooth_noise
from eo_stats.earth.geo.cogs import Band, RasterProfile, write_cog
from eo_stats.earth.geo.crs import LONLAT, outline_in
from eo_stats.earth.geo.grid import Grid, outline_of
from eo_stats.earth.geo.resampling import resample

MONTHS = (Month(2023, 5), Month(2023, 6), Month(2024, 5), Month(2024, 6), Month(2024, 7))
#: A whole year and more, for the demo itself.
YEAR = tuple(Month(2023, 5).through(Month(2024, 7)))
_UTM = "EPSG:32631"
_FILES = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08", "swir16": "B11"}
_LEAVES = np.array([0.025, 0.06, 0.03, 0.45, 0.17])
_SOIL = np.array([0.1, 0.14, 0.19, 0.27, 0.35])
# For each class: its green cover in May, June and July; how much fields differ; what shows between
# the leaves; and the shade of its canopy. Several classes are alike on purpose, as in reality.
_CLASSES = {
    11: ((0.05, 0.05, 0.05), 0.03, np.array([0.11, 0.15, 0.23, 0.28, 0.3]), 1.0),
    12: ((0.05, 0.05, 0.05), 0.03, np.array([0.13, 0.14, 0.15, 0.17, 0.2]), 1.0),
    13: ((0.6, 0.55, 0.45), 0.08, _SOIL, 0.9),
    21: ((0.7, 0.35, 0.2), 0.18, _SOIL, 1.1),
    22: ((0.45, 0.55, 0.55), 0.08, _SOIL, 0.85),
    23: ((0.3, 0.3, 0.25), 0.08, _SOIL, 1.0),
    25: ((0.85, 0.74, 0.55), 0.08, _SOIL, 1.12),
    50: ((0.8, 0.78, 0.65), 0.07, _SOIL, 1.0),
    31: ((0.9, 0.95, 0.93), 0.03, _SOIL, 0.72),
    32: ((0.75, 0.82, 0.8), 0.05, _SOIL, 0.78),
    40: ((0.55, 0.55, 0.5), 0.07, _SOIL * 0.75, 0.75),
    60: ((0.05, 0.05, 0.03), 0.03, np.array([0.2, 0.25, 0.29, 0.35, 0.42]), 1.0),
    70: ((0.0, 0.0, 0.0), 0.0, np.array([0.05, 0.06, 0.04, 0.025, 0.01]), 1.0),
}
# Green cover in mid-winter, where it is not that of May.
_WINTER = {13: 0.45, 21: 0.3, 22: 0.25, 23: 0.2, 25: 0.6, 50: 0.6, 31: 0.55, 32: 0.45, 40: 0.4}


def _green_cover(code: int, month: int) -> float:
    """Return the share of a class that is green in a calendar month."""
    summer = _CLASSES[code][0]
    return float(np.interp(month, [1, 5, 6, 7], [_WINTER.get(code, summer[0]), *summer], period=12))


def _surface_reflectance(world: World, month: Month) -> np.ndarray:
    """Return the cloud-free reflectance of a month, as (rows, columns, bands)."""
    rng = np.random.default_rng(month.year)
    cover = world.truth[month.year]
    vigour, light = rng.standard_normal((2, world.field_count))[:, world.fields]
    result = np.zeros((*cover.shape, len(_FILES)), np.float32)
    for code, (_, spread, background, shade) in _CLASSES.items():
        here = cover == code
        share = (_green_cover(code, month.month) + spread * vigour[here]).clip(0, 1)[:, None]
        result[here] = (share * _LEAVES + (1 - share) * background) * (shade + 0.035 * light[here, None])
    return result * (1 + 0.04 * smooth_noise(cover.shape, 4, rng)[..., None])


def write_scenes(
    world: World, folder: Path, months: Sequence[Month] = MONTHS, days: Sequence[int] = (6, 16, 26)
) -> None:
    """Write a scene, with clouds and their shadows, for each of `days` in each month, and a static STAC catalogue."""
    grid = Grid(_UTM, 20, 1)
    coarse = grid.box(grid.cover(outline_in(world.outline, CRS, _UTM).bounds))
    fine = coarse.zoom_out(0.5)
    links = []
    footprint = outline_in(outline_of(fine), _UTM, LONLAT).simplify(1e-5)
    for month in months:
        surface = resample(_surface_reflectance(world, month).transpose(2, 0, 1).copy(), world.box, fine, "smooth")
        for day in (date(month.year, month.month, number) for number in days):
            rng = np.random.default_rng(day.toordinal())
            name = f"S2A_T31TFK_{day:%Y%m%d}T104021_L2A_SIMULATED"
            sky = smooth_noise(coarse.shape, coarse.height / 6, rng) + 0.25 * smooth_noise(coarse.shape, 6, rng)
            cloud = sky > rng.uniform(0.9, 1.7)
            shadow = np.roll(cloud, (-9, -6), (0, 1)) & ~cloud
            haze, dark = (cv2.resize(mask.astype(np.float32), fine.shape[::-1]) for mask in (cloud, shadow))
            observed = (
                surface * rng.normal(1, 0.02) * (1 - 0.6 * dark) * (1 - haze)
                + 0.6 * haze
                + rng.normal(0, 0.003, surface.shape)
            )
            values = np.nan_to_num(observed * 10_000 + 1000).astype(np.uint16)
            classes = np.select([values[0, ::2, ::2] == 0, cloud, shadow, surface[3, ::2, ::2] < 0.06], [0, 9, 3, 6], 4)
            files = {band: (values[index], fine) for index, band in enumerate(_FILES)}
            files |= {"swir16": (values[-1, ::2, ::2], coarse), "scl": (classes.astype(np.uint8), coarse)}
            assets = {}
            for band, (pixels, box) in files.items():
                assets[band] = {"href": f"{_FILES.get(band, 'SCL')}.tif", "type": "image/tiff; application=geotiff"}
                write_cog(
                    folder / name / assets[band]["href"],
                    pixels[None],
                    box,
                    RasterProfile([Band(band)], pixels.dtype.name),
                )
            properties = {
                "datetime": f"{day}T10:40:21Z",
                "platform": "sentinel-2a",
                "s2:processing_baseline": "05.10",
                "proj:code": _UTM,
            }
            item = {"type": "Feature", "stac_version": "1.1.0", "id": name, "bbox": footprint.bounds, "links": []}
            item |= {"geometry": shapely.geometry.mapping(footprint), "properties": properties, "assets": assets}
            (folder / name / f"{name}.json").write_text(json.dumps(item))
            links.append({"rel": "item", "href": f"./{name}/{name}.json"})
    catalogue = {
        "type": "Catalog",
        "stac_version": "1.1.0",
        "id": "simulated",
        "description": "Simulated Sentinel-2 scenes",
    }
    (folder / "catalog.json").write_text(json.dumps({**catalogue, "links": links}))
