"""The user's own images: a folder or a bucket of dated files, products or archives."""

from datetime import date

import shapely

from eo_stats.core import progress
from eo_stats.core.access import Access
from eo_stats.core.errors import InputError
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.settings import FolderSource
from eo_stats.earth.sources.deliveries.as_scene import scene_of_delivery, with_own_versions
from eo_stats.earth.sources.deliveries.delivery import Delivery, Stated
from eo_stats.earth.sources.deliveries.finding import find_deliveries
from eo_stats.earth.sources.scenes import Scene


class Folder:
    """A source of kind `folder` or `orthophotos`."""

    def __init__(self, name: str, settings: FolderSource, access: Access) -> None:
        self._name = name
        self._settings = settings
        self._access = access
        self._stated = Stated(name, settings.bands, settings.scale, settings.offset, settings.nodata, settings.crs)

    def reader(self) -> Reader:
        """Return a reader with the user's own credentials."""
        return Reader(self._access)

    def search(self, area: shapely.Geometry, start: date, end: date, bands: list[str]) -> list[Scene]:
        """Return a scene for each image that touches an area in degrees, between two dates, both included."""
        settings = self._settings
        deliveries = find_deliveries(
            [settings.path],
            self._access,
            grouped=not settings.bands,
            subfolders=True,
            is_wanted=lambda day: start <= (settings.date or day) <= end,
        )
        aerial = settings.kind == "orthophotos"
        scenes = []
        with self.reader() as reader:
            for number, delivery in enumerate(deliveries, 1):
                if number % 100 == 0:
                    progress.doing(f"Listing {self._name}: image {number:,} of {len(deliveries):,}")
                day = self._day(delivery)
                if start <= day <= end:
                    for image in delivery.confirmed(reader):
                        scenes.append(scene_of_delivery(image, reader, self._stated, bands, day, aerial=aerial))
            return with_own_versions([scene for scene in scenes if scene.footprint.intersects(area)], reader)

    def _day(self, delivery: Delivery) -> date:
        day = self._settings.date or delivery.day()
        if day is None:
            raise InputError(
                f"{delivery.location} has no date in its name. Rename it, as in image_2024-06-17.tif, "
                f"or set sources.{self._name}.date."
            )
        return day
