"""One image of a user, in however many files it came."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePath
from typing import ClassVar

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import Instrument, band_name, common_names, instrument_of
from eo_stats.earth.geo.pixels import band_labels, pixel_height, stated_encoding, value_type
from eo_stats.earth.geo.rasters import Dataset, Reader
from eo_stats.earth.sources.deliveries.dates import date_in
from eo_stats.earth.sources.scenes import Asset, option

_MASK_BANDS = ("scl", "qa_pixel")


@dataclass(frozen=True)
class Stated:
    """Metadata that a user gives for files that lack it, in a source's settings or a command's options.

    Attributes:
        source: The source whose settings say it; empty if a command's options do.
        bands: The names of each file's bands, in order.
        scale: With `offset`, turns a value into reflectance, or into 0-255 for an aerial image.
        offset: See `scale`.
        nodata: The value that means no data.
        crs: That of files which have none.
    """

    source: str = ""
    bands: Sequence[str] = ()
    scale: float | None = None
    offset: float = 0.0
    nodata: float | None = None
    crs: str | None = None

    def option(self, name: str) -> str:
        """Return the setting or the option by which the user gives the field `name`, for messages."""
        return option(self.source, name)

    def applied_to(self, band: Asset) -> Asset:
        """Return a band with the scale, the offset and the nodata value that are stated."""
        band = replace(band, scale=self.scale, offset=self.offset) if self.scale else band
        return band if self.nodata is None else replace(band, nodata=self.nodata)


@dataclass(frozen=True)
class Contents:
    """The bands of an image.

    Attributes:
        bands: By their common name; `band3` where the file gives none.
        dtype: The type of their stored values.
        masks: The cloud masks, by their kind.
        aliases: Other names of bands, such as the file's own `b4`, with the name that each has in `bands`.
        counts_of: The instrument whose digital numbers the values seem to be; None if their scale is known.
        sensor: See `Scene`.
        overpass: See `Scene`. Empty if only the date identifies it.
        rank: See `Scene`.
        note: See `Scene`.
    """

    bands: Mapping[str, Asset]
    dtype: str
    masks: Mapping[str, Asset] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    counts_of: Instrument | None = None
    sensor: str = "satellite"
    overpass: str = ""
    rank: str = ""
    note: str = ""

    @property
    def by_any_name(self) -> dict[str, Asset]:
        """The bands under their names and their aliases."""
        return {**self.bands, **{alias: self.bands[name] for alias, name in self.aliases.items() if name in self.bands}}

    @property
    def is_8_bit(self) -> bool:
        """Whether the values run from 0 to 255."""
        return self.dtype == "uint8" and all(band.scale == 1 for band in self.bands.values())


@dataclass(frozen=True)
class Delivery(ABC):
    """An image, known so far by the names of its files alone.

    Attributes:
        name: For its results and its lineage.
        location: For messages: the file, or what holds the files.
        files: The address of every file that belongs to it.
    """

    name: str
    location: str
    files: tuple[str, ...]

    #: Whether a provider's naming shows it to be an image of its own, wherever it lies.
    is_product: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """The image's name in tables and progress messages."""
        return self.name

    def day(self) -> date | None:
        """Return the day on which it was taken, if its name tells it."""
        return date_in(self.name)

    def confirmed(self, reader: Reader) -> list[Delivery]:
        """Return itself or, if its files turn out to be separate images, each of those."""
        return [self]

    @abstractmethod
    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands and masks, with the scale and offset that its metadata or the user gives."""


class SingleFile(Delivery):
    """A raster that holds all its bands."""

    @classmethod
    def at(cls, href: str) -> SingleFile:
        """Return the image in a file."""
        return cls(PurePath(href).stem, href, (href,))

    @property
    def title(self) -> str:
        """Its file's name."""
        return PurePath(self.location).name

    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands, under the names that are stated or else its own."""

        def describe(dataset: Dataset) -> Contents:
            file_labels = band_labels(dataset)
            count = max(len(file_labels), dataset.count)
            if len(stated.bands) > count:
                raise InputError(
                    f"{self.location} has {count} bands, but {stated.option('bands')} lists {len(stated.bands)}. "
                    "Correct it."
                )
            labels = list(stated.bands) or file_labels
            bands = [Asset(self.location, index, *stated_encoding(dataset, index)) for index in range(1, count + 1)]
            return named_bands(labels, bands, self.title, dataset, stated)

        return reader.use(self.location, describe)


def named_bands(labels: list[str], bands: Iterable[Asset], file_name: str, first: Dataset, stated: Stated) -> Contents:
    """Give bands their common names, and set the cloud masks apart.

    Args:
        labels: What the files or the user call each band.
        bands: In the same order, with the scales that their files state.
        file_name: May name the satellite.
        first: The open file of the first band.
        stated: The scale, offset and nodata value that the user gave.
    """
    instrument = instrument_of(labels, file_name, pixel_height(first))
    names = common_names(labels, file_name, pixel_height(first))
    names = [name if name and names.count(name) == 1 else f"band{position}" for position, name in enumerate(names, 1)]
    named = dict(zip(names, bands, strict=False))
    masks = {kind: replace(named.pop(kind), scale=1.0, offset=0.0) for kind in _MASK_BANDS if kind in named}
    aliases = {band_name(label): name for label, name in zip(labels, names, strict=True) if _is_number(label, name)}
    if instrument in ("tm", "oli"):
        aliases["nir08"] = "nir"
    # Earth Engine writes B4 and SR_B4. Other programs write B04, and may have stretched the values.
    spelling = ("B2", "B3", "B4", "B8") if instrument == "msi" else ("SR_B3", "SR_B4", "SR_B5")
    unscaled = not stated.scale and all(band.scale == 1 for band in named.values()) and value_type(first) != "uint8"
    return Contents(
        bands={name: stated.applied_to(band) for name, band in named.items()},
        dtype=value_type(first),
        masks=masks,
        aliases=aliases,
        counts_of=instrument if unscaled and set(spelling) & set(labels) else None,
    )


def _is_number(label: str, name: str) -> bool:
    """Tell whether a label is a number that has no meaning of its own, unlike B08, which is always `nir`."""
    return bool(label) and band_name(label) == label.strip().lower() != name
