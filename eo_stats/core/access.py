"""Reaching and listing the files of one place, with that place's credentials and no others."""

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from eo_stats.core import archives
from eo_stats.core.companions import Siblings, shared_start
from eo_stats.core.errors import EoStatsError, InputError, SourceError, first_cause
from eo_stats.core.s3 import Bucket, own_bucket

_METADATA_BYTES = 20_000_000


def is_remote(href: str) -> bool:
    """Tell an HTTP or S3 address from a path."""
    return href.startswith(("http://", "https://", "s3://"))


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
