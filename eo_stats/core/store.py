"""The store: a folder or an S3 prefix, in which every step's output is kept under its fingerprint."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from eo_stats import __version__
from eo_stats.core.access import Access, own_bucket
from eo_stats.core.errors import EoStatsError, InputError, StoreError, first_cause
from eo_stats.core.files import replacing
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
        self._entries: dict[str, dict[int, Facts]] = {}

    def href(self, key: str) -> str:
        """Return the address of a key, for GDAL and for users."""
        return f"{self.url}/{key}"

    def check(self) -> None:
        """Fail now, with the cause, if the store cannot be written."""
        if self.remote:
            bucket = self.url.removeprefix("s3://").split("/")[0]
            with self._explained():
                try:
                    self._fs.call_s3("head_bucket", Bucket=bucket)
                except FileNotFoundError:
                    raise StoreError(
                        f"The bucket '{bucket}' does not exist. Create it, or correct store.url."
                    ) from None
        if not self.write("eo-stats.json", {}, new=True):
            self.read("eo-stats.json")

    def read_bytes(self, key: str) -> bytes:
        """Return a file's content."""
        with self._explained():
            return self._fs.cat_file(self.href(key))

    def read(self, key: str) -> Facts:
        """Return a JSON record."""
        try:
            record = json.loads(self.read_bytes(key))
        except ValueError:
            raise StoreError(f"{self.href(key)} is damaged. Restore it from a backup, or delete it.") from None
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self.href(key)} was written by a later eo-stats. Upgrade this one.")
        return record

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
        text = json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False)
        return self.write_bytes(key, text.encode(), new=new)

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
        numbers, known = self.numbers(ledger), self._entries.setdefault(ledger, {})
        new = [number for number in numbers if number not in known]
        known.update(
            zip(new, ahead(lambda number: self.entry(ledger, number), new, 16 if self.remote else 1), strict=True)
        )
        return [known[number] for number in numbers]

    def enter(self, ledger: str, number: int, record: Facts) -> bool:
        """Write a record of a ledger, and return False if another writer has taken the number."""
        return self.write(f"{ledger}/v{number}.json", {**record, "number": number}, new=True)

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
        names = self.sizes(folder)
        with self._explained():
            for name in names:
                self._fs.rm_file(self.href(f"{folder}/{name}"))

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

    def step(self, folder: str, inputs: Facts, build: Callable[[Path], Facts]) -> Output:
        """Return the output for these inputs, building it only if the store lacks it.

        Args:
            folder: Where outputs of this kind go.
            inputs: Everything that the output depends on.
            build: Writes files into a local folder, and returns facts for the manifest.
        """
        if found := self.finished(folder, inputs):
            return found
        key = f"{folder}/{fingerprint(inputs)}"
        with tempfile.TemporaryDirectory(prefix="eo-stats-") as local:
            facts = build(Path(local))
            files = self.upload(Path(local), key)
        # Written last: without it, the output counts as absent.
        self.write(f"{key}/{MANIFEST}", {"eo_stats": __version__, "inputs": inputs, "files": files, "facts": facts})
        return Output(key, json.loads(json.dumps(facts)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EoStatsError:
            raise
        except FileNotFoundError as error:
            raise StoreError(f"The store lacks {error.filename or error}. Run the period again.") from None
        except Exception as error:  # s3fs lets botocore's and aiohttp's own errors through
            remedy = (
                "store.url, the endpoint and the credentials" if self.remote else "the path, its rights and free space"
            )
            raise StoreError(f"The store {self.url} cannot be used: {first_cause(error)}. Check {remedy}.") from None


def _write_file(path: Path, data: bytes, new: bool) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        # Unlike a rename, a link fails if the name is taken.
        (os.link if new else os.replace)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True
