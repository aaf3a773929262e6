"""The settings and the names under which GDAL opens a file, and the errors that it raises.

pyproject.toml caps rasterio's release because of this module, which relies on a private class and on its loggers.
"""

import logging
from urllib.parse import urlsplit

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.session import DummySession, Session

from eo_stats.core import archives
from eo_stats.core.access import Access, is_remote
from eo_stats.core.errors import redact
from eo_stats.core.s3 import Bucket

#: All that reading a raster raises. rasterio lets GDAL's own errors through, but does not make their class public.
RASTER_ERRORS = (RasterioError, CPLE_BaseError)
_GDAL = {
    "GDAL_HTTP_MAX_RETRY": "0",  # the readers retry, with a fresh signature
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "CPL_VSIL_CURL_CACHE_SIZE": "96000000",  # the default forgets a mask's bytes before its next block is read
    "GDAL_INGESTED_BYTES_AT_OPEN": "32768",
    # Forget a remote file's bytes on closing it, or a replaced file would read stale.
    "CPL_VSIL_CURL_NON_CACHED": "/vsis3/:/vsicurl/",
    "GTIFF_SRS_SOURCE": "EPSG",
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # or GDAL leaves a file beside the user's .tar.gz
}


class _Redact(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.msg = redact(record.getMessage())
        record.args = None
        return True


# GDAL's messages quote addresses, signatures included. A filter on a logger does not reach those below it.
for _name in list(logging.root.manager.loggerDict):
    if _name.startswith("rasterio"):
        logging.getLogger(_name).addFilter(_Redact())


class _Options(Session):
    """Hands options to GDAL as they are; `rasterio.Env` refuses keys given any other way."""

    def __init__(self, options: dict[str, str]) -> None:
        self.credentials = options

    def get_credential_options(self) -> dict[str, str]:
        return self.credentials


def _s3_options(bucket: Bucket) -> dict[str, str]:
    """Return every S3 option, since GDAL would take a missing one from the environment."""
    address = urlsplit(bucket.endpoint or "https://s3.amazonaws.com")
    key, secret, token = bucket.keys() if bucket.credentials else ("", "", "")
    return {
        "AWS_S3_ENDPOINT": address.netloc,
        "AWS_HTTPS": "NO" if address.scheme == "http" else "YES",
        "AWS_VIRTUAL_HOSTING": "FALSE" if bucket.endpoint else "TRUE",
        "AWS_NO_SIGN_REQUEST": "NO" if bucket.credentials else "YES",
        "AWS_REQUEST_PAYER": "requester" if bucket.requester_pays else "",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_SESSION_TOKEN": token,
    }


def gdal_env(access: Access, href: str, companions: bool = False) -> rasterio.Env:
    """Return the GDAL settings under which to open and read a file.

    Args:
        access: The credentials of the file's place.
        href: Its path or address.
        companions: Whether GDAL looks for sidecar files, such as a world file or a mask.
    """
    session = _Options(_s3_options(access.bucket)) if href.startswith("s3://") else DummySession()
    listing = "TRUE" if companions else "EMPTY_DIR"
    return rasterio.Env(session=session, GDAL_DISABLE_READDIR_ON_OPEN=listing, **_GDAL)


def gdal_path(access: Access, href: str) -> str:
    """Return the name under which GDAL opens a file. It may be signed: never store or log it."""
    archive, member = archives.split(href)
    if member:
        system = "vsizip" if archive.lower().endswith(".zip") else "vsitar"
        return f"/{system}/{{{gdal_path(access, archive)}}}/{member}"
    if href.startswith("s3://"):
        return "/vsis3/" + href.removeprefix("s3://")
    if is_remote(href):
        return "/vsicurl/" + (access.sign(href) if access.sign else href)
    return href
