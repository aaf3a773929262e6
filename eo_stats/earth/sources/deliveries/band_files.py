"""Images with one file a band, which differ only by the band's name: `june_B04.tif`, `june_B08.tif`, `june_SCL.tif`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import PurePath

import shapely

from eo_stats.earth.geo.pixels import band_labels, stated_encoding
from eo_stats.earth.geo.rasters import PICTURE_SUFFIXES, Dataset, Reader
from eo_stats.earth.sources.deliveries.dates import date_in
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, SingleFile, Stated, named_bands
from eo_stats.earth.sources.scenes import Asset

_NUMBERS = r"S[RT]_B\d\d?|B8A|B\d\d?|SCL|QA_PIXEL"
_WORDS = r"red[ _-]?edge\d?|coastal|blue|green|red|nir0[89]|nir|swir16|swir22|swir[12]|bleu|vert|rouge|pir"
# What comes with the bands, and is none of them.
_EXTRAS = (
    r"TCI|AOT|WVP|PVI|CLD|SNW|QA\d\d|QA_RADSAT|MSK_[A-Z_]+|visual|thumbnail|preview|cloud|snow|ndvi|ndwi|ndre"
    r"|(?:true|false)_color"
)
_BAND = re.compile(
    rf"(?<![a-z0-9])(?:(?P<number>{_NUMBERS})|(?P<word>{_WORDS})|(?:{_EXTRAS}))(?:_(?P<metres>\d\d)m)?(?![a-z0-9])",
    re.IGNORECASE,
)
_MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class BandFiles(Delivery):
    """Files that each hold one band.

    Attributes:
        bands: Each band's name in its file's name, with that file.
    """

    bands: tuple[tuple[str, str], ...] = ()

    def day(self) -> date | None:
        """Return the date in its name, or else in that of its folder or archive."""
        return date_in(self.name) or date_in(PurePath(self.files[0]).parent.name)

    def confirmed(self, reader: Reader) -> list[Delivery]:
        """Return the image, or else each file as an image if they have several bands or show different places.

        Files such as those of plots B1 and B2 only look like bands by their names.
        """

        def extent(dataset: Dataset) -> shapely.Geometry:
            return shapely.box(*dataset.bounds) if len(band_labels(dataset)) == 1 else shapely.Polygon()

        extents = [reader.use(href, extent) for _, href in self.bands]
        if shapely.intersection_all(extents).area > _MIN_OVERLAP * extents[0].area:
            return [self]
        return [SingleFile.at(href) for href in self.files]

    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands, named after their files."""
        labels = [label for label, _ in self.bands]
        bands = [Asset(href, 1, *reader.use(href, lambda file: stated_encoding(file, 1))) for _, href in self.bands]
        hint = f"{self.name} {PurePath(self.files[0]).parent.name}"
        return reader.use(bands[0].href, lambda dataset: named_bands(labels, bands, hint, dataset, stated))


def find(hrefs: Sequence[str]) -> Iterator[BandFiles]:
    """Yield the groups of two or more files whose names differ only by a band's name."""
    groups: dict[tuple[str, str, str], list[tuple[re.Match[str], str]]] = defaultdict(list)
    for href in hrefs:
        folder, _, name = href.rpartition("/")
        stem = PurePath(name).stem
        if name.lower().endswith(PICTURE_SUFFIXES) and (named := list(_BAND.finditer(stem))):
            found = named[-1]  # the last, since a place may be called Cap_Vert
            groups[folder, stem[: found.start()], stem[found.end() :]].append((found, href))
    for (folder, before, after), files in groups.items():
        bands: dict[str, str] = {}
        for found, href in sorted(files, key=lambda file: (_order(file[0]), file[0]["metres"] or "")):
            if found["number"] or found["word"]:
                bands.setdefault(_label(found), href)
        if len(bands) > 1:
            name = "_".join(filter(None, (part.strip(" ._-") for part in (before, after))))
            name = name or PurePath(folder.removesuffix("!")).stem or "image"
            location = f"{folder}/{before}*{after}" if folder else f"{before}*{after}"
            yield BandFiles(name, location, tuple(href for _, href in files), tuple(bands.items()))


def _label(found: re.Match[str]) -> str:
    return (found["number"] or "").upper() or re.sub(r"[ _-]", "", found["word"].lower())


def _order(found: re.Match[str]) -> tuple[bool, int, str]:
    """Put the bands in one order whatever the files', with the masks last."""
    label = found["number"] or found["word"] or ""
    number = re.search(r"B(\d+)", label, re.IGNORECASE)
    return label.upper() in ("SCL", "QA_PIXEL"), int(number[1]) if number else 0, label.lower()
