"""The user's own images: a folder or a bucket of dated GeoTIFF or JPEG 2000 files."""

import re
from datetime import date
from pathlib import PurePath

import shapely

from eo_stats.core import progress
from eo_stats.core.access import Access
from eo_stats.core.bands import band_name
from eo_stats.core.crs import LONLAT, outline_in
from eo_stats.core.errors import InputError
from eo_stats.core.grid import crs_of, outline_of
from eo_stats.core.rasters import RASTER_SUFFIXES, Dataset, Reader, band_names, box_of
from eo_stats.core.settings import FolderSource
from eo_stats.sources.scenes import Asset, Scene, pick_bands

_YEAR = r"(?P<year>19[5-9]\d|20\d\d)"
_DATES = [
    re.compile(rf"(?<!\d){_YEAR}(?P<mark>[-_.]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?!\d)"),
    re.compile(rf"(?<!\d)(?P<day>\d\d)(?P<mark>[-_.])(?P<month>\d\d)(?P=mark){_YEAR}(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}[-_.]?(?P<month>0[1-9]|1[0-2])(?!\d)"),
]


def date_in(name: str) -> date | None:
    """Return the date in a file's name: 20240617, 2024-06-17 or 2024-06; 17-06-2024 if it can be nothing else."""
    for pattern in _DATES:
        for found in pattern.finditer(name):
            year, month, day = int(found["year"]), int(found["month"]), int(found.groupdict().get("day", 15))
            if pattern is _DATES[1] and day <= 12 and day != month:
                raise InputError(f"In {name}, '{found[0]}' could be day first or month first. Rename it year first.")
            try:
                return date(year, month, day)
            except ValueError:
                continue
    return None


class Folder:
    """A source of kind `folder` or `orthophotos`."""

    def __init__(self, name: str, settings: FolderSource, access: Access) -> None:
        self._name, self._settings, self._access = name, settings, access

    def reader(self) -> Reader:
        """Return a reader with the user's own credentials."""
        return Reader(self._access)

    def search(self, area: shapely.Geometry, start: date, end: date, bands: list[str]) -> list[Scene]:
        """Return a scene for each file of those days that touches an area."""
        scenes = []
        with self.reader() as reader:
            files = self._access.find(self._settings.path, RASTER_SUFFIXES)
            for number, (href, version) in enumerate(files.items(), 1):
                if number % 100 == 0:
                    progress.doing(f"Listing {self._name}: file {number:,} of {len(files):,}")
                day = self._settings.date or date_in(PurePath(href).name)
                if day is None:
                    raise InputError(
                        f"{href} has no date in its name. Rename it, as in image_2024-06-17.tif, "
                        f"or set sources.{self._name}.date."
                    )
                if start <= day <= end:
                    scenes.append(self._scene(reader, href, version, day, bands))
        return [scene for scene in scenes if scene.footprint.intersects(area)]

    def _scene(self, reader: Reader, href: str, version: str, day: date, bands: list[str]) -> Scene:
        settings = self._settings
        box = reader.use(href, lambda dataset: box_of(dataset, href, settings.crs))
        assets = reader.use(href, lambda dataset: self._assets(dataset, href, version, bands))
        mask_kind = next((kind for kind in ("scl", "qa_pixel") if kind in assets), "")
        return Scene(
            id=PurePath(href).stem,
            source=self._name,
            sensor="aerial" if settings.kind == "orthophotos" else "satellite",
            acquired=str(day),
            outline=outline_in(outline_of(box), crs_of(box), LONLAT).wkt,
            assets=pick_bands(assets, bands, href),
            overpass=f"{self._name}_{day}",
            mask=assets.get(mask_kind),
            mask_kind=mask_kind,
            crs=settings.crs,
        )

    def _assets(self, dataset: Dataset, href: str, version: str, wanted: list[str]) -> dict[str, Asset]:
        settings, where = self._settings, f"sources.{self._name}"
        names = [band_name(name) for name in settings.bands] or band_names(dataset)
        if len(names) > dataset.count:
            raise InputError(f"{href} has {dataset.count} bands, but {where}.bands lists {len(names)}. Correct it.")
        if not any(names):
            raise InputError(f"{href} does not name its {dataset.count} bands. List them in {where}.bands.")
        assets = {}
        for index, name in enumerate(names):
            stated = (dataset.scales[index], dataset.offsets[index])
            scale, offset = (settings.scale, settings.offset) if settings.scale else stated
            # Only reflectance from 0 to 1, and an 8-bit picture, need no scale.
            plain = dataset.dtypes[index].startswith("uint8" if settings.kind == "orthophotos" else "float")
            if name in wanted and not settings.scale and scale == 1 and not plain:
                goal = "0-255" if settings.kind == "orthophotos" else "reflectance (0.0001 for reflectance x 10000)"
                raise InputError(
                    f"{href} holds {dataset.dtypes[index]} values. Set {where}.scale to turn them into {goal}."
                )
            if name:
                assets[name] = Asset(href, index + 1, scale, offset, settings.nodata, version)
        return assets
