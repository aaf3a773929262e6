"""Sentinel-2 L2A products as Copernicus delivers them: `.SAFE` folders, zipped or not, or band files out of one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath
from xml.etree import ElementTree

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import SENTINEL_2
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources import sentinel2
from eo_stats.earth.sources.deliveries.dates import date_in
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, Stated
from eo_stats.earth.sources.deliveries.metadata import numbers_in, read_xml
from eo_stats.earth.sources.scenes import Asset

METADATA = "MTD_MSIL2A.xml"
# Products have 10000. Far less is a damaged number, such as "10.000".
_MIN_QUANTIFICATION = 100
_FILE = re.compile(
    r"(?:L2A_)?(?P<granule>T\d\d[A-Z]{3}_\d{8}T\d{6})_(?P<band>[A-Z0-9]{3})(?:_(?P<metres>\d\d)m)?\.(?i:jp2|tiff?)"
)
_PRODUCT = re.compile(r"S2(?P<satellite>[A-D])_MSIL(?:1C|2A)_\d{8}T\d{6}_N\d{4}_\w+")


@dataclass(frozen=True)
class Safe(Delivery):
    """One Sentinel-2 product."""

    is_product = True

    def day(self) -> date | None:
        """Return the date in the names of its bands' files, which a renamed folder keeps."""
        return date_in(self._bands[0][0]["granule"])

    @property
    def _bands(self) -> list[tuple[re.Match[str], str]]:
        """The files of the bands, the finest first."""
        named = [(found, href) for href in self.files if (found := _FILE.fullmatch(PurePath(href).name))]
        return sorted(named, key=lambda file: file[0]["metres"] or "")

    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands at their finest resolution. Its metadata or its name gives the offset."""
        files: dict[str, Asset] = {}
        for found, href in self._bands:
            if found["metres"]:
                files.setdefault(found["band"], Asset(href, nodata=0))
        if not files:
            raise InputError(
                f"{self.location} is a Level-1C product, which has no surface reflectance and no cloud mask that "
                "is read. Download its Level-2A product (MSIL2A)."
            )
        metadata = next((href for href in self.files if _is_metadata(href)), None)
        if metadata and "SCL" not in files:
            raise InputError(f"{self.location} lacks its cloud mask, the SCL file. Download or unpack it whole.")
        bands = {name: files[number] for number, name in SENTINEL_2.items() if number in files}
        product = _PRODUCT.search(self.location)
        contents = Contents(
            bands=bands,
            dtype="uint16",
            masks={"scl": replace(files["SCL"], nodata=None)} if "SCL" in files else {},
            sensor="sentinel-2",
            overpass=f"S2{product['satellite'] if product else ''}_{self.day()}",
            rank=product[0].split("_", 3)[3] if product else "",
        )
        encoding = _encoding(read_xml(metadata, reader.access) if metadata else None, self.location)
        if encoding is None and not stated.scale:
            return replace(contents, counts_of="msi")
        scale, offset = encoding or (stated.scale or 1, stated.offset)
        return replace(
            contents, bands={name: replace(band, scale=scale, offset=offset) for name, band in bands.items()}
        )


def _is_metadata(href: str) -> bool:
    return PurePath(href).name.lower() == METADATA.lower()


def _encoding(metadata: ElementTree.Element | None, location: str) -> tuple[float, float] | None:
    """Return the scale and the offset to reflectance, if the metadata or the product's name tells them."""
    quantification = next(iter(numbers_in(metadata, "BOA_QUANTIFICATION_VALUE")), 10_000)
    offsets = numbers_in(metadata, "BOA_ADD_OFFSET")
    if len(offsets) > 1 or quantification < _MIN_QUANTIFICATION:
        raise InputError(f"{location}/{METADATA} gives its bands no single scale and offset. Download it again.")
    if offsets:
        return 1 / quantification, offsets.pop() / quantification
    named = sentinel2.BASELINE_IN_NAME.search(location)
    baselines = numbers_in(metadata, "PROCESSING_BASELINE") or ({float(named[1])} if named else set())
    if not baselines:
        return None
    return 1 / quantification, sentinel2.ESA_OFFSET if max(baselines) >= sentinel2.OFFSET_BASELINE else 0.0


def find(hrefs: Sequence[str]) -> Iterator[Safe]:
    """Group the files of each Sentinel-2 product, by their names."""
    granules: dict[tuple[str, str], list[str]] = defaultdict(list)
    others: dict[str, list[str]] = defaultdict(list)
    for href in hrefs:
        folder, _, name = href.rpartition("/")
        root, inside, _ = f"{folder}/".partition("/GRANULE/")
        root = re.sub(r"(/IMG_DATA)?(/R\d\dm)?/$", "", root)
        found = _FILE.fullmatch(name)
        if found and (inside or found["metres"]):
            granules[root, found["granule"]].append(href)
        elif inside or _is_metadata(href) or folder.upper().endswith(".SAFE"):
            others[root].append(href)
    for (root, granule), files in granules.items():
        if len(files) > 1:
            whole = "/GRANULE/" in files[0]
            name = PurePath(root.removesuffix("!")).stem if whole else granule
            yield Safe(name, root if whole else f"{root}/{granule}_*", (*files, *others[root]))
