"""Images from the Géoplateforme's WMS."""

import re
from functools import cached_property
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import numpy as np
import pyproj
import rasterio
import requests
from odc.geo.geobox import GeoBox
from rasterio.io import MemoryFile
from rasterio.windows import Window

from eo_stats.earth.geo.gdal import RASTER_ERRORS
from eo_stats.earth.geo.grid import blocks, crs_of, offset_in, outline_of, paste
from eo_stats.earth.geo.rasters import Decode, Reader
from eo_stats.earth.settings import IgnSettings
from eo_stats.earth.sources.web import BadAnswerError, Web

# Far below the service's limit, so that a failed request costs little.
_LARGEST = 2048
_FIXED = {"SERVICE": "WMS", "VERSION": "1.3.0"}


class Wms(Reader):
    """Reads a layer as if it were a file whose pixels are always the ones asked for."""

    def __init__(self, settings: IgnSettings) -> None:
        super().__init__()
        self.url = f"{settings.url.rstrip('/')}/wms-r/wms"
        self._web = Web(settings.wms_per_second)

    def href(self, layer: str) -> str:
        """Return the address under which `read` knows a layer."""
        return f"{self.url}?LAYERS={layer}"

    @cached_property
    def _capabilities(self) -> ElementTree.Element:
        def parse(response: requests.Response) -> ElementTree.Element:
            response.raise_for_status()
            try:
                root = ElementTree.fromstring(response.content)
            except ElementTree.ParseError as error:
                raise BadAnswerError(f"its capabilities are not XML ({error})") from None
            if root.find("{*}Capability") is None:
                raise BadAnswerError("its capabilities list no layers")
            return root

        return self._web.get(self.url, parse, {**_FIXED, "REQUEST": "GetCapabilities"})

    @property
    def layers(self) -> set[str]:
        """The names of the layers that the service has today."""
        return {str(name.text) for name in self._capabilities.iterfind(".//{*}Layer/{*}Name")}

    @property
    def largest(self) -> int:
        """The side, in pixels, of the largest image that is asked for in one request."""
        limits = [int(self._capabilities.findtext(f".//{{*}}Max{side}") or _LARGEST) for side in ("Width", "Height")]
        return min(_LARGEST, *limits)

    def box(self, href: str, crs: str | None = None) -> None:
        """A layer has no pixel grid of its own."""

    def read(self, href: str, target: GeoBox, decode: Decode, **_: object) -> np.ndarray | None:
        """Read a layer onto a pixel grid, and return what `decode` gives as (bands, rows, columns)."""
        layer = parse_qs(urlsplit(href).query)["LAYERS"][0]
        result = None
        for box in blocks(target, self.largest):
            values = self._get_map(layer, box, decode)
            result = np.zeros((len(values), *target.shape), values.dtype) if result is None else result
            paste(values, result, *offset_in(box, target))
        return result

    def _get_map(self, layer: str, box: GeoBox, decode: Decode) -> np.ndarray:
        def parse(response: requests.Response) -> np.ndarray:
            # The service now and then calls a real layer unknown, and may send errors under status 200.
            if not response.ok or not response.content.startswith((b"II", b"MM")):
                said = re.search(r"<ServiceException\b[^>]*>([^<]*)", response.text[:4000])
                raise BadAnswerError(f"{layer}: {said[1].strip() if said else f'status {response.status_code}'}")
            try:
                with MemoryFile(response.content) as file, file.open(driver="GTiff") as dataset:
                    if dataset.shape != tuple(box.shape) or dataset.count < 3:
                        raise BadAnswerError(f"{layer}: the image has the wrong size")
                    values = dataset.read()
            except RASTER_ERRORS:
                raise BadAnswerError(f"{layer}: the image is damaged") from None
            return values

        west, south, east, north = outline_of(box).bounds
        # WMS 1.3.0 follows the CRS's own order of axes, and some, such as EPSG:3035, put the northing first.
        north_first = pyproj.CRS(crs_of(box)).axis_info[0].direction == "north"
        corners = (south, west, north, east) if north_first else (west, south, east, north)
        query = {
            **_FIXED,
            "REQUEST": "GetMap",
            "LAYERS": layer,
            "STYLES": "",
            "CRS": crs_of(box),
            "BBOX": ",".join(f"{value:.3f}" for value in corners),
            "WIDTH": box.width,
            "HEIGHT": box.height,
            "FORMAT": "image/geotiff",
            "FORMAT_OPTIONS": "compression:deflate",
        }
        return _decoded(self._web.get(self.url, parse, query), box, decode)


def _decoded(values: np.ndarray, box: GeoBox, decode: Decode) -> np.ndarray:
    """Decode a copy of an image that has no nodata tag. The service tags 255, which white roofs reach too."""
    layout = {"width": box.width, "height": box.height, "count": len(values), "dtype": values.dtype}
    with rasterio.open("", "w+", driver="MEM", crs=crs_of(box), transform=box.affine, **layout) as dataset:
        dataset.write(values)
        return decode(dataset, Window(0, 0, box.width, box.height))
