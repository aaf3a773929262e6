"""The files of a folder or of an S3 prefix, each written whole or not at all. `Store` checks what they hold."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import fsspec

from eo_stats.core.errors import EoStatsError, StoreError, first_cause
from eo_stats.core.local_files import is_disk_full
from eo_stats.core.s3 import own_bucket

_BLOCK_BYTES = 8 * 2**20


class Status(NamedTuple):
    """A file's size, and a text that changes when it is written: on S3, its ETag."""

    size: int
    version: str


class Storage:
    """Keys are paths below an address, with `/` between their parts. A missing file is a `FileNotFoundError`."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.remote = url.startswith("s3://")
        self._bucket = own_bucket(endpoint)
        self._fs = self._bucket.filesystem() if self.remote else fsspec.filesystem("file")
        #: How many small files are worth asking for at once.
        self.threads = 16 if self.remote else 1

    def href(self, key: str) -> str:
        """Return the address of a key, for GDAL and for users."""
        return f"{self.url}/{key}"

    def _require_bucket(self) -> None:
        bucket, _, prefix = self.href("").removeprefix("s3://").partition("/")
        with self._explained():
            try:
                # Not HEAD, whose refusal has no body to say why.
                self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
            except FileNotFoundError:
                raise StoreError(f"The bucket '{bucket}' does not exist. Create it, or correct store.url.") from None

    def _content(self, key: str) -> bytes | None:
        """Return a file's content, unchecked, if it is there."""
        with self._explained(), suppress(FileNotFoundError):
            # By default s3fs asks for the size first, which doubles the requests.
            return self._fs.cat_file(self.href(key), **({"max_concurrency": 1} if self.remote else {}))
        return None

    @contextmanager
    def _opened(self, key: str) -> Iterator[BinaryIO]:
        with self._explained():
            if self.remote:
                file = self._fs.open(self.href(key), block_size=_BLOCK_BYTES, cache_type="readahead")
            else:
                file = Path(self.href(key)).open("rb")  # noqa: SIM115
            with file:
                yield file

    def _status(self, key: str) -> Status | None:
        with self._explained(), suppress(FileNotFoundError):
            return self._status_in(self._fs.info(self.href(key)))
        return None

    def _status_in(self, entry: dict[str, Any]) -> Status:
        if entry["type"] != "file":
            return Status(0, "")
        version = entry.get("ETag", "") if self.remote else f"{entry['ino']}-{entry['mtime']}"
        return Status(entry["size"], version.strip('"'))

    def _listing(self, folder: str) -> dict[str, Status]:
        with self._explained():
            try:
                entries = self._fs.ls(self.href(folder), detail=True)
            except FileNotFoundError:
                return {}
        names = {entry["name"].rstrip("/").rsplit("/", 1)[-1]: entry for entry in entries}
        return {name: self._status_in(entry) for name, entry in sorted(names.items()) if not name.startswith(".")}

    def has(self, key: str) -> bool:
        """Tell whether a file is there. Unlike fsspec's `exists`, a failure is not taken for a no."""
        return self._status(key) is not None

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file directly in a folder; a subfolder has size 0."""
        return {name: status.size for name, status in self._listing(folder).items()}

    def files(self, folder: str) -> dict[str, tuple[int, float]]:
        """Return the key of every file below a folder, with its size and the time of its writing."""
        with self._explained():
            found = self._fs.find(self.href(folder).rstrip("/"), detail=True)
        start = len(self.url.removeprefix("s3://")) + 1
        return {
            name[start:]: (entry["size"], entry["LastModified"].timestamp() if self.remote else entry["mtime"])
            for name, entry in found.items()
            if entry["type"] == "file"
        }

    def write_bytes(self, key: str, data: bytes, *, new: bool = False) -> bool:
        """Write a file atomically. With `new`, leave an existing one alone and return False."""
        with self._explained():
            return self._put(key, data, new) if self.remote else _write_file(Path(self.href(key)), data, new)

    def _put(self, key: str, data: bytes, new: bool) -> bool:
        try:
            self._fs.pipe_file(self.href(key), data, mode="create" if new else "overwrite")
        except OSError as error:
            # s3fs recognises Amazon's way to refuse a second creation, and not other stores'.
            status = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if new and (isinstance(error, FileExistsError) or status in (409, 412)):
                return False
            raise
        return True

    def _move_in(self, file: Path, key: str, *, durable: bool) -> None:
        """Move a local file here. If `durable`, it survives a power cut."""
        with self._explained():
            if self.remote:
                self._fs.put_file(str(file), self.href(key))
                return
            with _draft_of(Path(self.href(key))) as draft:
                shutil.move(file, draft)
                if durable:
                    with draft.open("rb") as moved:
                        os.fsync(moved.fileno())
                draft.replace(self.href(key))

    def delete(self, key: str) -> None:
        """Delete a file and, on a disk, the folders that this leaves empty."""
        with self._explained():
            self._fs.rm_file(self.href(key))
        with suppress(OSError):
            for folder in () if self.remote else Path(key).parents[:-2]:
                Path(self.href(str(folder))).rmdir()

    def discard(self, folder: str) -> None:
        """Delete the files directly in a folder, one by one: some stores refuse bulk deletes."""
        for name in self.sizes(folder):
            self.delete(f"{folder}/{name}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EoStatsError:
            raise
        except Exception as error:  # s3fs lets botocore's and aiohttp's own errors through
            if is_disk_full(error):
                raise StoreError(
                    f"The store {self.url} is full ({first_cause(error)}). Free some space there, as "
                    "`eo-stats clean` does, and run again."
                ) from None
            remedy = (
                "store.url, the endpoint, the free space, and that the credentials have not expired"
                if self.remote
                else "the path and its rights"
            )
            raise StoreError(f"The store {self.url} cannot be used: {first_cause(error)}. Check {remedy}.") from None


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _write_file(path: Path, data: bytes, new: bool) -> bool:
    with _draft_of(path) as draft:
        with draft.open("wb") as file:
            file.write(data)
            if new:  # a ledger's record cannot be made again after a power cut
                file.flush()
                os.fsync(file.fileno())
        try:
            # Unlike a rename, a link fails if the name is taken.
            (os.link if new else os.replace)(draft, path)
        except FileExistsError:
            return False
    return True
