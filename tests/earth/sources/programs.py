"""Server programs that others wrote, on loopback: MapServer for WMS and WFS, and rustac for STAC."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from email import message_from_bytes
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.conftest import free_ports, serve
from tests.servers import Answer

_MAP = """
MAP
  NAME "local"
  MAXSIZE {largest}
  EXTENT -180 -90 180 90
  IMAGECOLOR 255 255 255
  PROJECTION "init=epsg:4326" END
  OUTPUTFORMAT NAME "geotiff" DRIVER "GDAL/GTiff" MIMETYPE "image/geotiff" IMAGEMODE RGB END
  OUTPUTFORMAT NAME "application/json" DRIVER "OGR/GEOJSON" MIMETYPE "application/json"
    FORMATOPTION "FORM=SIMPLE" FORMATOPTION "STORAGE=memory" FORMATOPTION "USE_FEATUREID=TRUE" END
  WEB METADATA
    "ows_enable_request" "*"
    "ows_onlineresource" "http://127.0.0.1/"
    "ows_srs" "EPSG:4326 EPSG:2154 EPSG:3035 EPSG:4471"
    "wfs_getfeature_formatlist" "application/json"
    "wfs_maxfeatures" "{most}"
    "wfs_compute_number_matched" "{counts}"
  END END
  # Without any layer, it would call the whole service disabled.
  LAYER NAME "other" TYPE POINT TEMPLATE "none" FEATURE POINTS 0 0 END END END
  {layers}
END
"""
_VECTOR = """
  LAYER NAME "{name}" TYPE POLYGON CONNECTIONTYPE OGR CONNECTION "{path}" DATA "{table}" TEMPLATE "none"
    PROJECTION "init={crs}" END
    METADATA "gml_include_items" "all" "gml_types" "auto" END
  END
"""
_RASTER = """
  LAYER NAME "{name}" TYPE RASTER DATA "{path}" PROJECTION "init={crs}" END END
"""


def _program(name, package):
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed; it comes with {package}")


class MapServer:
    """`mapserv`, called as a CGI program behind the Géoplateforme's paths.

    MapServer has one namespace to a map, so each prefix of a WFS type is a map of its own.
    """

    def __init__(self, server, folder):
        self._program = _program("mapserv", "Debian's cgi-mapserver")
        self._folder = folder
        self._layers = {}
        #: The most features in an answer, whether it counts them all, and the side of the largest picture.
        self.most, self.counts, self.largest = 100, True, 100
        (folder / "mapserver.conf").write_text(f'CONFIG ENV MS_MAP_PATTERN "^{folder}" END END')
        server.routes |= {"/wfs": self._answer, "/wms-r": self._answer}

    def add_vector(self, type_name, path, table, crs):
        prefix, _, name = type_name.partition(":")
        layer = _VECTOR.format(name=name, path=path, table=table, crs=crs.lower())
        self._layers.setdefault(prefix, []).append(layer)

    def add_raster(self, name, path, crs):
        self._layers.setdefault("", []).append(_RASTER.format(name=name, path=path, crs=crs.lower()))

    def _answer(self, request):
        prefix = request.query.get("TYPENAMES", "").partition(":")[0]
        layers = "".join(self._layers.get(prefix, []))
        path = self._folder / f"{len(list(self._folder.glob('*.map')))}.map"
        path.write_text(
            _MAP.format(layers=layers, most=self.most, counts=str(self.counts).lower(), largest=self.largest)
        )
        variables = {
            "REQUEST_METHOD": "GET",
            "QUERY_STRING": urlencode(request.query),
            "MS_MAPFILE": str(path),
            "MAPSERVER_CONFIG_FILE": str(self._folder / "mapserver.conf"),
        }
        output = subprocess.run([self._program], env=variables, capture_output=True, check=False).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = message_from_bytes(head)
        return Answer(body, int(headers.get("Status", "200").split()[0]), {"Content-Type": headers["Content-Type"]})


@contextmanager
def rustac(items, folder):
    """Yield the address of a STAC API that holds some items."""
    program = _program("rustac", "the dev extra")
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    (port,) = free_ports(1, skip=10)
    url = f"http://127.0.0.1:{port}"
    command = [program, "serve", "--addr", f"127.0.0.1:{port}", "--create-collections", "items.json"]
    with contextmanager(serve)(command, url, folder):
        yield url
