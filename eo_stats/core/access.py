"""How GDAL and fsspec reach one place, with that place's credentials and no others."""

import glob
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import rasterio
from rasterio.session import DummySession, Session

from eo_stats.core.errors import ConfigError, InputError, SourceError, first_cause, redact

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
}


class _Redact(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage()), None
        return True


# GDAL's messages quote addresses, signatures included.
for _name in ("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io"):
    logging.getLogger(_name).addFilter(_Redact())


def is_remote(href: str) -> bool:
    """Tell an HTTP or S3 address from a path."""
    return href.startswith(("http://", "https://", "s3://"))


@dataclass(frozen=True)
class Bucket:
    """An S3 service and the way to sign in to it.

    Attributes:
        endpoint: Its address; None for Amazon's.
        credentials: The prefix of the variables that hold its keys. `AWS` means the whole usual
            chain (variables, profile, role); None means anonymous.
        requester_pays: Whether the user has agreed to pay for reading.
    """

    endpoint: str | None = None
    credentials: str | None = None
    requester_pays: bool = False

    @cached_property
    def _session(self) -> Any:
        import boto3

        if self.credentials == "AWS":
            return boto3.Session()
        names = [f"{self.credentials}_{name}" for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
        if not all(name in os.environ for name in names):
            raise ConfigError(f"Set {' and '.join(names)} in the environment.")
        token = os.environ.get(f"{self.credentials}_SESSION_TOKEN")
        return boto3.Session(os.environ[names[0]], os.environ[names[1]], token)

    def _keys(self) -> tuple[str, str, str]:
        found = self._session.get_credentials()
        if found is None:
            raise ConfigError("There are no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        keys = found.get_frozen_credentials()
        return keys.access_key, keys.secret_key, keys.token or ""

    def filesystem(self) -> Any:
        """Return an s3fs filesystem that gives up on an unreachable service within seconds."""
        import s3fs

        keys: dict[str, Any] = {"anon": self.credentials is None}
        if self.credentials not in (None, "AWS"):
            keys |= dict(zip(("key", "secret", "token"), (key or None for key in self._keys()), strict=True))
        filesystem = s3fs.S3FileSystem(
            endpoint_url=self.endpoint,
            requester_pays=self.requester_pays,
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={
                "connect_timeout": 5,
                "retries": {"total_max_attempts": 3, "mode": "standard"},
                # Stores other than Amazon's reject the checksums that botocore adds by default.
                "request_checksum_calculation": "when_required",
                "response_checksum_validation": "when_required",
                # AWS_ENDPOINT_URL names the user's own store, never a source.
                "ignore_configured_endpoint_urls": self.credentials != "AWS",
            },
            **keys,
        )
        filesystem.retries = 2
        return filesystem

    def gdal_options(self) -> dict[str, str]:
        """Return every S3 option, since GDAL would take a missing one from the environment."""
        address = urlsplit(self.endpoint or "https://s3.amazonaws.com")
        key, secret, token = self._keys() if self.credentials else ("", "", "")
        return {
            "AWS_S3_ENDPOINT": address.netloc,
            "AWS_HTTPS": "NO" if address.scheme == "http" else "YES",
            "AWS_VIRTUAL_HOSTING": "FALSE" if self.endpoint else "TRUE",
            "AWS_NO_SIGN_REQUEST": "NO" if self.credentials else "YES",
            "AWS_REQUEST_PAYER": "requester" if self.requester_pays else "",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": token,
        }


def own_bucket(endpoint: str | None = None) -> Bucket:
    """Return the user's own S3 service. Onyxia names it by a bare host."""
    bare = os.environ.get("AWS_S3_ENDPOINT")
    if bare and "://" not in bare:
        bare = f"https://{bare}"
    found = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or bare
    return Bucket(found.rstrip("/") if found else None, "AWS")


class _Options(Session):
    """Hands options to GDAL as they are; `rasterio.Env` refuses keys given any other way."""

    def __init__(self, options: dict[str, str]) -> None:
        self.credentials = options

    def get_credential_options(self) -> dict[str, str]:
        return self.credentials


@dataclass(frozen=True)
class Access:
    """The way to one source's files, or to the store's.

    Attributes:
        bucket: The service behind its `s3://` addresses.
        sign: Adds a short-lived signature to an HTTP address, just before it is opened.
        verify: Refuses a file of the store that is damaged, and tells whether the file is one of the store's.
    """

    bucket: Bucket = field(default_factory=own_bucket)
    sign: Callable[[str], str] | None = None
    verify: Callable[[str], bool] | None = None

    def env(self, href: str) -> rasterio.Env:
        """Return the GDAL settings under which to open and read a file."""
        session = _Options(self.bucket.gdal_options()) if href.startswith("s3://") else DummySession()
        # A local file's companions (.aux.xml, .tfw) count; a remote one's would cost a request each.
        listing = "EMPTY_DIR" if is_remote(href) else "TRUE"
        return rasterio.Env(session=session, GDAL_DISABLE_READDIR_ON_OPEN=listing, **_GDAL)

    def gdal_path(self, href: str) -> str:
        """Return the name under which GDAL opens a file. It may be signed: never store or log it."""
        if href.startswith("s3://"):
            return "/vsis3/" + href.removeprefix("s3://")
        if is_remote(href):
            return "/vsicurl/" + (self.sign(href) if self.sign else href)
        return href

    def find(self, pattern: str, suffixes: tuple[str, ...] = ()) -> dict[str, str]:
        """List the files that a path, a folder or a pattern with `*` names.

        Args:
            pattern: Local, or under `s3://`.
            suffixes: The endings to keep when it names a folder.

        Returns:
            Each file's address, with a text that changes when the file does.
        """
        if pattern.startswith("s3://"):
            found = self._find_remote(pattern, suffixes)
        else:
            path = Path(pattern)
            if path.is_dir():
                paths = [file for file in path.rglob("*") if file.name.lower().endswith(suffixes)]
            else:
                matches = [pattern] if path.exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
                paths = [Path(match) for match in matches]
            found = {str(file): version_of(file) for file in paths if file.is_file()}
        if not found:
            raise InputError(f"No file was found at {pattern}. Check the path.")
        return dict(sorted(found.items()))

    def _find_remote(self, pattern: str, suffixes: tuple[str, ...]) -> dict[str, str]:
        filesystem = self.bucket.filesystem()
        try:
            listed = (filesystem.glob if "*" in pattern else filesystem.find)(pattern, detail=True)
        except Exception as error:
            raise SourceError(
                f"{pattern} could not be listed: {first_cause(error)}. Check the address and the credentials."
            ) from None
        return {
            f"s3://{key}": f"{entry['size']}-{entry.get('ETag', '')}"
            for key, entry in listed.items()
            if entry["type"] == "file" and ("*" in pattern or key.lower().endswith(suffixes))
        }


def version_of(path: Path) -> str:
    """Return a text that changes when a local file does, without reading it."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"
