"""How GDAL and fsspec reach one place, with that place's credentials and no others."""

import glob
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import rasterio
from rasterio.session import DummySession, Session

from eo_stats.core import archives
from eo_stats.core.companions import Siblings, shared_start
from eo_stats.core.errors import ConfigError, EoStatsError, InputError, SourceError, first_cause, redact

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
_METADATA_BYTES = 20_000_000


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

    @property
    def own(self) -> bool:
        """Whether this is the way to the store and to the user's files, rather than to a provider's."""
        return self.verify is not None

    def prepare(self, href: str) -> bool:
        """Refuse a damaged file of the store, and tell whether GDAL must look for a file's companions.

        Over HTTP and in a provider's bucket it does not: the catalogue says all, and each try costs a request.
        """
        if self.verify and self.verify(href):
            return False
        if archives.split(href)[1]:
            return True
        if href.startswith("s3://") and self.own:
            return len(self.parts([href])[href]) > 1
        return not is_remote(href)

    def env(self, href: str, companions: bool = False) -> rasterio.Env:
        """Return the GDAL settings under which to open and read a file, with or without its companions."""
        session = _Options(self.bucket.gdal_options()) if href.startswith("s3://") else DummySession()
        listing = "TRUE" if companions else "EMPTY_DIR"
        return rasterio.Env(session=session, GDAL_DISABLE_READDIR_ON_OPEN=listing, **_GDAL)

    def gdal_path(self, href: str) -> str:
        """Return the name under which GDAL opens a file. It may be signed: never store or log it."""
        archive, member = archives.split(href)
        if member:
            return archives.gdal_member(archive, self.gdal_path(archive), member)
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
            Each file's address, with a text that changes when the file or one of its companions does.
        """
        hrefs = self.walk(pattern, suffixes)
        if not hrefs:
            raise InputError(f"No file was found at {pattern}. Check the path.")
        return self.versions(hrefs)

    def walk(self, pattern: str, suffixes: tuple[str, ...], *, matched_folders: bool = False) -> list[str]:
        """Return the addresses that `find` gives. With `matched_folders`, also search those that a `*` matches."""
        if pattern.startswith("s3://"):
            return sorted(self._find_remote(pattern, suffixes, matched_folders))
        exists = Path(pattern).exists()
        hrefs = []
        for match in map(Path, [pattern] if exists else glob.glob(pattern, recursive=True)):  # noqa: PTH207
            if match.is_file():
                hrefs.append(str(match))
            elif exists or matched_folders:
                named = (file for file in match.rglob("*") if file.name.lower().endswith(suffixes))
                hrefs += [str(file) for file in named if file.is_file()]
        return sorted(set(hrefs))

    def versions(self, hrefs: Sequence[str]) -> dict[str, str]:
        """Return what `find` says of some files; an empty text for one that is gone. A member has its archive's."""
        holders = {href: archives.split(href)[0] for href in hrefs}
        parts = self.parts(sorted(set(holders.values())))
        return {href: "".join(parts[holder].values()) for href, holder in holders.items()}

    def version(self, href: str) -> str:
        """Return `versions` for one file."""
        return self.versions([href])[href]

    def members(self, archive: str) -> list[str]:
        """Return the address of each file in a local or S3 archive."""
        with self._opened(archive) as content:
            return archives.members(archive, content)

    def read_bytes(self, href: str) -> bytes:
        """Return a small file of metadata, which may be in an archive."""
        archive, member = archives.split(href)
        with self._opened(archive) as content:
            return archives.read_member(href, content, _METADATA_BYTES) if member else content.read(_METADATA_BYTES)

    @contextmanager
    def _opened(self, href: str) -> Iterator[IO[bytes]]:
        if href.startswith("s3://"):
            with _listing(href), self.filesystem.open(href, block_size=2**18) as content:
                yield content
        else:
            with Path(href).open("rb") as content:
                yield content

    def parts(self, hrefs: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return, for each local or S3 file, its own version and those of its companions. A missing one has none."""
        folders: dict[str, list[str]] = defaultdict(list)
        for href in hrefs:
            folders[href[: href.rfind("/") + 1]].append(href.rpartition("/")[2])
        found = {}
        for folder, names in folders.items():
            if folder.startswith("s3://"):
                listed = self._list_remote(folder, shared_start(names[0]) if len(names) == 1 else "")
                siblings = Siblings(listed)
                version: Callable[[str], str | None] = listed.get
            else:
                siblings = Siblings(_local_names(folder))
                version = partial(_local_version, folder)
            for name in names:
                versions = {folder + part: version(part) or "" for part in siblings.parts_of(name)}
                # SQLite leaves an empty log beside a GeoPackage that is only being read.
                found[folder + name] = {
                    part: own for part, own in versions.items() if not (part.endswith("-wal") and own[:2] in ("0-", ""))
                }
        return {href: found[href] for href in hrefs}

    @cached_property
    def filesystem(self) -> Any:
        """That of the bucket."""
        return self.bucket.filesystem()

    def _find_remote(self, pattern: str, suffixes: tuple[str, ...], matched_folders: bool) -> set[str]:
        with _listing(pattern):
            listed = (self.filesystem.glob if "*" in pattern else self.filesystem.find)(pattern, detail=True)
        hrefs = {f"s3://{key}" for key, entry in listed.items() if entry["type"] == "file"}
        if "*" not in pattern:
            return {href for href in hrefs if href == pattern or href.lower().endswith(suffixes)}
        folders = [f"s3://{key}" for key, entry in listed.items() if matched_folders and entry["type"] != "file"]
        return hrefs.union(*(self._find_remote(folder, suffixes, False) for folder in folders))

    def _list_remote(self, folder: str, start: str) -> dict[str, str]:
        """Return the version of each file of a folder whose name starts with some text."""
        bucket, _, prefix = folder.removeprefix("s3://").partition("/")
        query = {"Bucket": bucket, "Prefix": prefix + start, "Delimiter": "/"}
        versions = {}
        while True:
            with _listing(folder):
                page = self.filesystem.call_s3("list_objects_v2", **query)
            for entry in page.get("Contents", []):
                versions[entry["Key"].removeprefix(prefix)] = f"{entry['Size']}-{entry.get('ETag', '')}"
            if not page.get("IsTruncated"):
                return versions
            query["ContinuationToken"] = page["NextContinuationToken"]


@contextmanager
def _listing(place: str) -> Iterator[None]:
    try:
        yield
    except EoStatsError:
        raise
    except Exception as error:  # s3fs lets botocore's own errors through
        raise SourceError(
            f"{place} could not be listed: {first_cause(error)}. Check the address and the credentials."
        ) from None


def _local_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")  # noqa: PTH208
    except FileNotFoundError:
        return []


def _local_version(folder: str, name: str) -> str | None:
    """Return a text that changes when a local file does, without reading it."""
    try:
        status = Path(folder + name).stat()
    except FileNotFoundError:
        return None
    return f"{status.st_size}-{status.st_mtime_ns}"
