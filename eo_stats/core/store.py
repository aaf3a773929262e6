"""The store: a folder or an S3 prefix, in which every step's output is kept under its fingerprint."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from eo_stats import __version__
from eo_stats.core.access import Access, own_bucket
from eo_stats.core.errors import EoStatsError, InputError, StoreError, first_cause
from eo_stats.core.files import replacing, scratch
from eo_stats.core.parallel import ahead

#: The version of the manifests, and of every record in the store.
FORMAT = 1
MANIFEST = "manifest.json"

Facts = dict[str, Any]


def fingerprint(inputs: Any) -> str:
    """Return a short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Output:
    """A complete output of a step: where it is, and what the step said about it."""

    key: str
    facts: Facts

    def file(self, name: str) -> str:
        """Return the key of one of its files."""
        return f"{self.key}/{name}"


class Store:
    """Keys are paths below the store's address, with `/` between their parts."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.remote = url.startswith("s3://")
        self.access = Access(own_bucket(endpoint))
        self._fs = self.access.bucket.filesystem() if self.remote else fsspec.filesystem("file")
        #: How many small files are worth asking for at once.
        self.threads = 16 if self.remote else 1
        self._entries: dict[str, dict[int, Facts]] = {}

    def href(self, key: str) -> str:
        """Return the address of a key, for GDAL and for users."""
        return f"{self.url}/{key}"

    def check(self) -> None:
        """Fail now, with the cause, if the store cannot be written."""
        if self.remote:
            bucket, _, prefix = self.href("").removeprefix("s3://").partition("/")
            with self._explained():
                try:
                    # Not HEAD, whose refusal has no body to say why.
                    self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
                except FileNotFoundError:
                    raise StoreError(
                        f"The bucket '{bucket}' does not exist. Create it, or correct store.url."
                    ) from None
        if not self.write("eo-stats.json", {}, new=True):
            self.read("eo-stats.json")

    def read_bytes(self, key: str) -> bytes:
        """Return a file's content."""
        with self._explained():
            try:
                # By default s3fs asks for the size first, which doubles the requests.
                return self._fs.cat_file(self.href(key), **({"max_concurrency": 1} if self.remote else {}))
            except FileNotFoundError:
                raise self.lacking(key) from None

    def has(self, key: str) -> bool:
        """Tell whether a file is there. Unlike fsspec's `exists`, a failure is not taken for a no."""
        with self._explained():
            try:
                self._fs.info(self.href(key))
            except FileNotFoundError:
                return False
        return True

    def read(self, key: str) -> Facts:
        """Return a JSON record."""
        try:
            record = json.loads(self.read_bytes(key))
        except ValueError:
            raise self.damaged(key) from None
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self.href(key)} was written by a later eo-stats. Upgrade this one.")
        return record

    def lacking(self, key: str) -> StoreError:
        """Return the error for a file that should be there."""
        return StoreError(f"The store lacks {self.href(key)}. {_remedy(key)}")

    def damaged(self, key: str) -> StoreError:
        """Return the error for a file that cannot be understood."""
        return StoreError(f"{self.href(key)} is damaged. {_remedy(key)}")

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

    def write(self, key: str, record: Facts, *, new: bool = False) -> bool:
        """Write a JSON record, stamped with its format."""
        return self.write_bytes(key, _encoded(record), new=new)

    def keep(self, folder: str, record: Facts) -> str:
        """Write a record under its own fingerprint, and return its key."""
        key = f"{folder}/{fingerprint(record)}.json"
        self.write(key, record)
        return key

    def numbers(self, ledger: str) -> list[int]:
        """Return, in order, the numbers of a ledger: a folder of records that never change once written."""
        return sorted(int(name[1:-5]) for name in self.sizes(ledger) if re.fullmatch(r"v\d+\.json", name))

    def entry(self, ledger: str, number: int) -> Facts:
        """Return a record of a ledger."""
        return self.read(f"{ledger}/v{number}.json")

    def entries(self, ledger: str) -> list[Facts]:
        """Return all the records of a ledger, in order. They never change, so each is read once."""
        # Every number up to the last: a record that was lost must not be passed over.
        numbers, known = range(1, max(self.numbers(ledger), default=0) + 1), self._entries.setdefault(ledger, {})
        new = [number for number in numbers if number not in known]
        known.update(zip(new, ahead(lambda number: self.entry(ledger, number), new, self.threads), strict=True))
        return [known[number] for number in numbers if known[number]]

    def enter(self, ledger: str, number: int, record: Facts) -> bool:
        """Write a record of a ledger, and return False if another writer has taken the number."""
        key, record = f"{ledger}/v{number}.json", {**record, "number": number}
        # If the answer to a write is lost, its repetition is refused although the record is ours.
        return self.write(key, record, new=True) or self.read(key) == json.loads(_encoded(record))

    def append(self, ledger: str, record: Facts) -> int:
        """Write the next record of a ledger, and return its number."""
        number = max(self.numbers(ledger), default=0) + 1
        while not self.enter(ledger, number, record):
            number += 1
        return number

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file directly in a folder; a subfolder has size 0."""
        with self._explained():
            try:
                entries = self._fs.ls(self.href(folder), detail=True)
            except FileNotFoundError:
                return {}
        names = {entry["name"].rstrip("/").rsplit("/", 1)[-1]: entry for entry in entries}
        return {
            name: entry["size"] if entry["type"] == "file" else 0
            for name, entry in sorted(names.items())
            if not name.startswith(".")
        }

    def upload(self, local: Path, folder: str) -> dict[str, int]:
        """Move the files of a local folder into the store, and return their sizes."""
        sizes = {}
        for file in sorted(local.iterdir()):
            sizes[file.name] = file.stat().st_size
            target = self.href(f"{folder}/{file.name}")
            with self._explained():
                if self.remote:
                    self._fs.put_file(str(file), target)
                else:
                    with replacing(Path(target)) as draft:
                        shutil.move(file, draft)
        return sizes

    def discard(self, folder: str) -> None:
        """Delete the files directly in a folder, one by one: some stores refuse bulk deletes."""
        for name in self.sizes(folder):
            self.delete(f"{folder}/{name}")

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

    def delete(self, key: str) -> None:
        """Delete a file and, on a disk, the folders that this leaves empty."""
        with self._explained():
            self._fs.rm_file(self.href(key))
        with suppress(OSError):
            for folder in () if self.remote else Path(key).parents[:-2]:
                Path(self.href(str(folder))).rmdir()

    def output(self, key: str) -> Output:
        """Return an output that an earlier step has completed."""
        return Output(key, self.read(f"{key}/{MANIFEST}")["facts"])

    def finished(self, folder: str, inputs: Facts) -> Output | None:
        """Return the output for these inputs, if it is there and whole."""
        key = f"{folder}/{fingerprint(inputs)}"
        sizes = self.sizes(key)
        if MANIFEST not in sizes:
            return None
        try:
            manifest = json.loads(self.read_bytes(f"{key}/{MANIFEST}"))
        except ValueError:
            return None
        whole = all(sizes.get(name) == size for name, size in manifest["files"].items())
        return Output(key, manifest["facts"]) if whole else None

    def step(self, folder: str, inputs: Facts, build: Callable[[Path], Facts], *, revision: int) -> Output:
        """Return the output for these inputs, building it only if the store lacks it.

        Args:
            folder: Where outputs of this kind go.
            inputs: Everything that the output depends on.
            build: Writes files into a local folder, and returns facts for the manifest.
            revision: That of the step's code. Raise it with any change to what `build` gives, or to what it calls,
                so that stored outputs are built again.
        """
        inputs = {"revision": revision, **inputs}
        if found := self.finished(folder, inputs):
            return found
        key = f"{folder}/{fingerprint(inputs)}"
        with scratch() as local:
            facts = build(local)
            files = self.upload(local, key)
        # Written last: without it, the output counts as absent.
        self.write(f"{key}/{MANIFEST}", {"eo_stats": __version__, "inputs": inputs, "files": files, "facts": facts})
        return Output(key, json.loads(json.dumps(facts)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EoStatsError:
            raise
        except Exception as error:  # s3fs lets botocore's and aiohttp's own errors through
            remedy = (
                "store.url, the endpoint, and that the credentials have not expired"
                if self.remote
                else "the path, its rights and free space"
            )
            raise StoreError(f"The store {self.url} cannot be used: {first_cause(error)}. Check {remedy}.") from None


def _encoded(record: Facts) -> bytes:
    return json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False).encode()


def _remedy(key: str) -> str:
    if not key.startswith(("samples/", "published/", "promotions/", "comparisons/")):
        return "Run the period again, which makes it anew."
    return "Restore it from a backup: docs/operations.md says what to do without one."


def _write_file(path: Path, data: bytes, new: bool) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if new:  # a ledger's record cannot be made again after a power cut
                file.flush()
                os.fsync(file.fileno())
        # Unlike a rename, a link fails if the name is taken.
        (os.link if new else os.replace)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True
