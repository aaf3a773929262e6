"""Landsat Collection 2 Level 2 products as the USGS delivers them: a tar archive, or the files out of one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from eo_stats.core.errors import InputError
from eo_stats.earth.geo.bands import LANDSAT
from eo_stats.earth.geo.rasters import Reader
from eo_stats.earth.sources import landsat
from eo_stats.earth.sources.deliveries.delivery import Contents, Delivery, Stated
from eo_stats.earth.sources.scenes import Asset

_FILE = re.compile(
    r"(?P<product>L[CETO]0\d_L[12]\w\w_\d{6}_\d{8}_\d{8}_\d\d_\w\w)_"
    r"(?P<part>(?:S[RT]|QA|thumb)_\w+|B\d\w*|[SV][AZ]A|MTL)\.\w+",
    re.IGNORECASE,
)


class Usgs(Delivery):
    """One Landsat product."""

    is_product = True

    def contents(self, reader: Reader, stated: Stated) -> Contents:
        """Return its bands of surface reflectance, adjusted to Sentinel-2."""
        parts = {PurePath(href).stem[len(self.name) + 1 :].upper(): href for href in self.files}
        numbers = LANDSAT[landsat.instrument(self.name)]
        bands = {
            name: landsat.calibrated(name, Asset(parts[f"SR_B{number}"]))
            for number, name in numbers.items()
            if f"SR_B{number}" in parts
        }
        if not bands:
            raise InputError(
                f"{self.location} has no surface reflectance (SR_B4.TIF and the like). "
                "Download its Collection 2 Level 2 product, whose name has L2SP or L2SR."
            )
        if "MTL" in parts and "QA_PIXEL" not in parts:
            raise InputError(f"{self.location} lacks its cloud mask, {self.name}_QA_PIXEL.TIF. Download that file.")
        return Contents(
            bands=bands,
            dtype="uint16",
            masks={"qa_pixel": Asset(parts["QA_PIXEL"])} if "QA_PIXEL" in parts else {},
            aliases={"nir08": "nir"},
            sensor="landsat",
            overpass=f"L{self.name[3]}_{self.day()}",
            rank="T1" if self.name.endswith("_T1") else "",
            note=landsat.NOTE,
        )


def find(hrefs: Sequence[str]) -> Iterator[Usgs]:
    """Group the files of each Landsat product, by their names."""
    products: dict[tuple[str, str], list[str]] = defaultdict(list)
    for href in hrefs:
        folder, _, name = href.rpartition("/")
        if found := _FILE.fullmatch(name):
            products[folder, found["product"]].append(href)
    for (folder, name), files in products.items():
        if sum(href.lower().endswith(".tif") for href in files) > 1:
            yield Usgs(name, f"{folder}/{name}_*", tuple(files))
