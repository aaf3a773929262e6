"""A scene: one acquisition, with what is needed to read its pixels correctly."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Protocol

import shapely

from eo_stats.core.errors import InputError, listing
from eo_stats.earth.geo.rasters import Reader


@dataclass(frozen=True)
class Asset:
    """One band of one file.

    Attributes:
        href: Its address, never signed.
        index: The band's number in the file.
        scale: With `offset`, turns a value into reflectance, or into 0-255 for an aerial image.
        offset: See `scale`.
        nodata: The value that means no data, where the file may not say so.
        version: Changes when the file or a companion of it does, where that can be known.
    """

    href: str
    index: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None
    version: str = ""


@dataclass(frozen=True)
class Scene:
    """One acquisition over one footprint.

    Attributes:
        id: Its name at its provider.
        source: The name of the source in the settings.
        sensor: `sentinel-2`, `landsat`, `satellite` or `aerial`.
        acquired: The day, as `2024-06-17`; for a flight of several days, the last.
        outline: The footprint in degrees, as WKT.
        assets: By band name.
        overpass: Names the satellite's pass or the flight. Scenes that share it count as one observation.
        rank: Within an overpass, the highest is preferred.
        mask: The cloud mask's band.
        mask_kind: One that `clear_sky` knows, or `white` where white means no coverage.
        other_masks: Further masks by their kind, where a product keeps clouds and snow in separate files.
        crs: The CRS to assume if the files have none.
        offset_in_doubt: The metadata cannot tell whether ESA's offset is still in the pixels.
        note: What was decided about it, for the lineage.
    """

    id: str
    source: str
    sensor: str
    acquired: str
    outline: str
    assets: dict[str, Asset]
    overpass: str
    rank: str = ""
    mask: Asset | None = None
    mask_kind: str = ""
    crs: str | None = None
    offset_in_doubt: bool = False
    note: str = ""
    other_masks: dict[str, Asset] = field(default_factory=dict)
    #: The percent that its catalogue gives, if any.
    cloud_cover: float | None = None

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The footprint, in degrees."""
        return shapely.make_valid(shapely.from_wkt(self.outline))

    @property
    def masks(self) -> dict[str, Asset]:
        """All its masks, by their kind."""
        return ({self.mask_kind: self.mask} if self.mask else {}) | self.other_masks

    @property
    def files(self) -> list[Asset]:
        """Its bands and its masks."""
        return [*self.assets.values(), *self.masks.values()]

    def with_files(self, change: Callable[[Asset], Asset]) -> Scene:
        """Return the scene with a change made to each of its files."""
        assets = {band: change(file) for band, file in self.assets.items()}
        other_masks = {kind: change(file) for kind, file in self.other_masks.items()}
        return replace(self, assets=assets, mask=self.mask and change(self.mask), other_masks=other_masks)

    def to_record(self) -> dict[str, Any]:
        """Return the scene as JSON holds it."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Scene:
        """Rebuild a scene from `to_record`."""
        assets = {band: Asset(**asset) for band, asset in record["assets"].items()}
        mask = record["mask"] and Asset(**record["mask"])
        other_masks = {kind: Asset(**asset) for kind, asset in record.get("other_masks", {}).items()}
        return cls(**{**record, "assets": assets, "mask": mask, "other_masks": other_masks})

    def identity(self) -> list[Any]:
        """Return what decides the scene's pixels, for a cache key. A versioned file may move without changing it."""
        reads = [[file.version or file.href, file.index, file.scale, file.offset, file.nodata] for file in self.files]
        return [self.id, self.sensor, self.acquired, self.overpass, self.rank, self.mask_kind, self.crs, reads]


def option(source: str, name: str) -> str:
    """Return where a user sets `scale`, `bands` or the like: in a source's settings or, without one, in a command."""
    return f"sources.{source}.{name}" if source else "--" + {"bands": "band-names"}.get(name, name)


def omission(name: str, source: str, acquired: str, reason: str) -> dict[str, str]:
    """Return the lineage's record of a scene that is left out. `reason` follows the scene's name in a sentence."""
    return {"id": name, "source": source, "acquired": acquired, "reason": reason}


class Source(Protocol):
    """A provider of scenes: a STAC catalogue, a folder or a web service."""

    def search(self, area: shapely.Geometry, start: date, end: date, bands: list[str]) -> list[Scene]:
        """Return every scene that touches an area in degrees, between two dates, both included."""

    def reader(self) -> Reader:
        """Return a reader that holds this source's credentials."""


def pick_bands(assets: dict[str, Asset], bands: list[str], owner: str, source: str) -> dict[str, Asset]:
    """Select and order a scene's bands.

    Args:
        assets: All its bands, by name.
        bands: The names wanted.
        owner: The scene's name, for messages.
        source: The source's name in the settings, for messages; empty in a command.

    Raises:
        InputError: If a band is missing.
    """
    absent = [band for band in bands if band not in assets]
    if absent:
        raise InputError(
            f"{owner} has no band {listing(absent)}; it has {listing(assets, 15)}. Ask for other bands, "
            f"or give its bands their right names in {option(source, 'bands')}."
        )
    return {band: assets[band] for band in bands}
