"""Theia's Sentinel-2 products, in the MUSCATE format: single dates (L2A) and monthly syntheses (L3A)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import SENTINEL_2
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, Stated
from eo_stats.earth.sources.deliveries.metadata import numbers_in, read_xml
from eo_stats.earth.sources.scenes import Asset

_FILE = re.compile(
    r"(?P<product>[A-Z0-9-]+_\d{8}-\d{6}-\d{3}_L[23]A_[\w-]+?_[A-Z](?:_V\d+-\d+)?)_[A-Z0-9]{3}_[A-Z0-9]{2,3}\.\w+",
    re.IGNORECASE,
)
# Reflectance corrected for slope, that of a synthesis, and reflectance that is not corrected.
_REFLECTANCES = ("FRE", "FRC", "SRE")
_CLOUD_MASKS = ("CLM", "FLG")
_OTHER_MASKS = ("MG2", "EDG")
_NODATA = -10_000


class Theia(Delivery):
    """One MUSCATE product."""

    is_product = True

    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands, with its masks of clouds, snow and missing data."""
        if not self.name.startswith("SENTINEL2"):
            raise InputError(
                f"{self.location} is a Theia product of {self.name.partition('_')[0]}, and only those of Sentinel-2 "
                "are read. Stack its bands in one file, without their clouds, and state the scale."
            )
        parts = {PurePath(href).stem.upper().removeprefix(f"{self.name}_"): href for href in self.files}
        metadata = read_xml(parts["MTD_ALL"], reader.access) if "MTD_ALL" in parts else None
        scale = 1 / (max(numbers_in(metadata, "REFLECTANCE_QUANTIFICATION_VALUE"), default=0) or 10_000)
        kind = next((kind for kind in _REFLECTANCES if any(part.startswith(kind) for part in parts)), None)
        bands = {
            name: Asset(parts[part], scale=scale, nodata=_NODATA)
            for number, name in SENTINEL_2.items()
            if (part := f"{kind}_{number.replace('B0', 'B')}") in parts
        }
        masks = {
            mask.lower(): Asset(href)
            for mask in (*_CLOUD_MASKS, *_OTHER_MASKS)
            if (href := parts.get(f"{mask}_R1") or parts.get(f"{mask}_R2"))
        }
        if not bands:
            raise InputError(f"{self.location} has no reflectance (FRE, SRE or FRC files). Unpack it whole.")
        if metadata is not None and not masks.keys() & {"clm", "flg"}:
            raise InputError(f"{self.location} lacks its cloud mask, a CLM or FLG file in MASKS. Unpack it whole.")
        overpass = f"S2{self.name[len('SENTINEL2')]}_{self.day()}"
        return Contents(bands, "int16", masks, sensor="sentinel-2", overpass=overpass, rank=self.name, note="Theia")


def find(hrefs: Sequence[str]) -> Iterator[Theia]:
    """Group the files of each Theia product, by their names."""
    products: dict[tuple[str, str], list[str]] = defaultdict(list)
    for href in hrefs:
        folder, _, name = href.rpartition("/")
        if found := _FILE.fullmatch(name):
            products[re.sub("/(MASKS|DATA)$", "", folder, flags=re.IGNORECASE), found["product"].upper()].append(href)
    for (folder, name), files in products.items():
        if sum(href.lower().endswith(".tif") for href in files) > 1:
            yield Theia(name, folder if folder.upper().endswith(name) else f"{folder}/{name}_*", tuple(files))
