"""The store: records, ledgers and the outputs of steps, all checked against their checksums when they are read."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from eo_stats import __version__
from eo_stats.core.access import Access
from eo_stats.core.errors import DamageError, StoreError
from eo_stats.core.local_files import checksum, scratch
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.records import Metadata, decode, encode, fingerprint
from eo_stats.core.storage import Status, Storage

MANIFEST = "manifest.json"
#: No run can make again what these folders hold.
IRREPLACEABLE = ("samples/", "published/", "confidential/", "promotions/", "comparisons/")
#: The name of a vintage's folder.
VINTAGE = r"v\d+-[0-9a-f]{6}"
# A file of a step's output, or of a vintage.
_LISTED = re.compile(rf"(?P<folder>.+/(?:[0-9a-f]{{20}}|(?P<vintage>{VINTAGE})))/(?P<name>[^/]+)")
# A smaller file is hashed each time that it is checked; a larger one once, until it is written again.
_SMALL_BYTES = 2**20
_REMEMBERED = 4096

#: A record's `TypedDict`, or None for a step that has no metadata.
type RecordLike = Mapping[str, Any] | None


def in_force[Record: Mapping[str, Any]](entries: Sequence[Record]) -> list[Record]:
    """Return a ledger's records without those that were undone, nor those whose `undoes` gives their numbers."""
    undone = {entry.get("undoes") for entry in entries}
    return [entry for entry in entries if "undoes" not in entry and entry["number"] not in undone]


@dataclass(frozen=True)
class Output[Record: RecordLike]:
    """A complete output of a step: where it is, and what the step said about it."""

    key: str
    metadata: Record

    def file(self, name: str) -> str:
        """Return the key of one of its files."""
        return f"{self.key}/{name}"


class Store(Storage):
    """A folder or an S3 prefix. Each folder of files has a manifest, which holds their checksums."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        super().__init__(url, endpoint)
        self.access = Access(self._bucket, verify=self._verify_raster)
        self._entries: dict[str, dict[int, Any]] = {}
        self._known_checksum = lru_cache(_REMEMBERED)(self._checksum)

    def check(self) -> None:
        """Fail now, with the cause, if the store cannot be written."""
        if self.remote:
            self._require_bucket()
        if not self.write("eo-stats.json", {}, new=True):
            try:
                self.read("eo-stats.json")
            except DamageError:
                self.write("eo-stats.json", {})

    def lacking(self, key: str) -> DamageError:
        """Return the error for a file that should be there."""
        return DamageError(f"The store lacks {self.href(key)}. {_remedy(key)}")

    def damaged(self, key: str) -> DamageError:
        """Return the error for a file that is not as it was written."""
        return DamageError(f"{self.href(key)} is damaged. {_remedy(key)}")

    def _required(self, key: str) -> bytes:
        data = self._content(key)
        if data is None:
            raise self.lacking(key)
        return data

    def read(self, key: str) -> Metadata:
        """Return a JSON record."""
        try:
            return decode(self._required(key), self.href(key))
        except ValueError:
            raise self.damaged(key) from None

    def record[Record: RecordLike](self, key: str, kind: type[Record]) -> Record:
        """Return a JSON record of a known kind, which is a `TypedDict`."""
        return cast(Record, self.read(key))

    def write(self, key: str, record: Mapping[str, Any], *, new: bool = False) -> bool:
        """Write a JSON record, stamped with its format and its checksum."""
        return self.write_bytes(key, encode(record), new=new)

    def keep(self, folder: str, record: Mapping[str, Any]) -> str:
        """Write a record under its own fingerprint, and return its key."""
        key = f"{folder}/{fingerprint(record)}.json"
        self.write(key, record)
        return key

    def numbers(self, ledger: str) -> list[int]:
        """Return, in order, the numbers of a ledger: a folder of records that never change once written."""
        return sorted(int(name[1:-5]) for name in self.sizes(ledger) if re.fullmatch(r"v\d+\.json", name))

    def entry[Record: RecordLike](self, ledger: str, number: int, kind: type[Record]) -> Record:
        """Return a record of a ledger."""
        return self.record(f"{ledger}/v{number}.json", kind)

    def entries[Record: RecordLike](self, ledger: str, kind: type[Record]) -> list[Record]:
        """Return all the records of a ledger, in order. They never change, so each is read once."""
        # Every number up to the last: a record that was lost must not be passed over.
        numbers = range(1, max(self.numbers(ledger), default=0) + 1)
        known = self._entries.setdefault(ledger, {})
        new = [number for number in numbers if number not in known]
        known.update(
            zip(new, prefetch_map(lambda number: self.entry(ledger, number, kind), new, self.threads), strict=True)
        )
        return [known[number] for number in numbers if known[number]]

    def enter(self, ledger: str, number: int, record: Mapping[str, Any]) -> bool:
        """Write a record of a ledger, and return False if another writer has taken the number."""
        key = f"{ledger}/v{number}.json"
        data = encode({**record, "number": number})
        # If the answer to a write is lost, its repetition is refused although the record is ours.
        return self.write_bytes(key, data, new=True) or self._content(key) == data

    def append(self, ledger: str, record: Mapping[str, Any]) -> int:
        """Write the next record of a ledger, and return its number."""
        number = max(self.numbers(ledger), default=0) + 1
        while not self.enter(ledger, number, record):
            number += 1
        return number

    def read_bytes(self, key: str) -> bytes:
        """Return a file's content, if it is what the manifest of its folder says."""
        data = self._required(key)
        manifest, name = self._manifest_of(key)
        if manifest is None:
            return data
        expected = manifest.get("checksums", {}).get(name)
        if len(data) == manifest["files"][name] and expected in (None, hashlib.sha256(data).hexdigest()):
            return data
        if manifest.get("etags"):
            # The server may not know of the damage, so the next run must look past the ETags.
            with suppress(StoreError):
                self.write(f"{key.removesuffix(name)}{MANIFEST}", manifest | {"etags": {}})
        raise self.damaged(key)

    def _verify_raster(self, href: str) -> bool:
        """Check a file that GDAL is about to read in parts, and tell whether it is one of the store's."""
        key = href.removeprefix(self.href(""))
        if key == href or not _LISTED.fullmatch(key):
            return False
        status = self._status(key)
        if status is None:
            raise self.lacking(key)
        manifest, name = self._manifest_of(key)
        if manifest and not self._matches(key, status, manifest, name):
            raise self.damaged(key)
        return True

    def _manifest_of(self, key: str) -> tuple[Metadata | None, str]:
        """Return the manifest that lists a file, if one does, and the file's name."""
        found = _LISTED.fullmatch(key)
        if not found or found["name"] == MANIFEST:
            return None, ""
        if found["vintage"] and not self.has(f"{found['folder']}/{MANIFEST}"):  # as in format 1
            return None, ""
        manifest = self._manifest(found["folder"])
        return manifest if found["name"] in manifest["files"] else None, found["name"]

    def _manifest(self, folder: str) -> Metadata:
        manifest = self.read(f"{folder}/{MANIFEST}")
        if not {"files", "facts"} <= manifest.keys():
            raise self.damaged(f"{folder}/{MANIFEST}")
        return manifest

    def _checksum(self, key: str, _status: Status) -> str:
        with self._opened(key) as file:
            return checksum(file)

    def _matches(self, key: str, status: Status | None, manifest: Metadata, name: str) -> bool:
        if status is None or status.size != manifest["files"][name]:
            return False
        # An object that still has the ETag with which it was checked needs no download.
        if "checksums" not in manifest or (status.version and status.version == manifest["etags"].get(name)):
            return True
        expected = manifest["checksums"][name]
        if status.size > _SMALL_BYTES and self._known_checksum(key, status) == expected:
            return True
        return self._checksum(key, status) == expected

    def _whole(self, folder: str) -> Metadata | None:
        """Return a folder's manifest, if every file is as it was written."""
        try:
            manifest = self._manifest(folder)
        except DamageError:
            return None
        listing = self._listing(folder) if manifest["files"] else {}
        if not all(self._matches(f"{folder}/{name}", listing.get(name), manifest, name) for name in manifest["files"]):
            return None
        etags = self._etags(manifest, listing)
        if etags and etags != manifest.get("etags", etags):  # the store was copied: one download is enough
            with suppress(StoreError):
                self.write(f"{folder}/{MANIFEST}", manifest | {"etags": etags})
        return manifest

    def is_whole(self, folder: str, sizes: Mapping[str, int] | None = None) -> bool:
        """Tell whether a folder's files are as they were written. A vintage of format 1 has only their `sizes`."""
        if sizes is not None:
            found = self.sizes(folder)
            if any(found.get(name) != size for name, size in sizes.items()):
                return False
            if MANIFEST not in found:
                return True
        return self._whole(folder) is not None

    def upload(self, local: Path, folder: str) -> dict[str, int]:
        """Move the files of a local folder into the store, with a manifest of them, and return their sizes."""
        manifest = {**_described(local), "facts": {}}
        self._upload(local, folder, manifest)
        return manifest["files"]

    def _upload(self, local: Path, folder: str, manifest: Metadata) -> None:
        for name in manifest["files"]:
            self._move_in(local / name, f"{folder}/{name}", durable=folder.startswith(IRREPLACEABLE))
        listing = self._listing(folder) if manifest["files"] else {}
        for name, size in manifest["files"].items():
            if name not in listing or listing[name].size != size:
                raise StoreError(
                    f"The store kept only a part of {self.href(folder)}/{name}. Check its free space, and run again."
                )
        # Written last: without it, the output counts as absent.
        self.write(f"{folder}/{MANIFEST}", manifest | {"etags": self._etags(manifest, listing)})

    def _etags(self, manifest: Metadata, listing: dict[str, Status]) -> dict[str, str]:
        return {name: listing[name].version for name in manifest["files"]} if self.remote else {}

    def output[Record: RecordLike](self, key: str, kind: type[Record]) -> Output[Record]:
        """Return an output that an earlier step has completed, with metadata of a known kind."""
        return Output(key, self._manifest(key)["facts"])

    def _finished(self, pointer: str) -> Output | None:
        try:
            key = self.read(pointer).get("output")
        except DamageError:
            return None
        manifest = self._whole(key) if key else None
        return Output(key, manifest["facts"]) if key and manifest else None

    def lookup(self, folder: str, inputs: Metadata, *, revision: int) -> Output | None:
        """Return what `step` has stored for these inputs, without reading its files to check them."""
        try:
            return self.output(self.read(_pointer(folder, inputs, revision))["output"], dict)
        except DamageError, KeyError:
            return None

    def step[Record: RecordLike](
        self, folder: str, inputs: Metadata, build: Callable[[Path], Record], *, revision: int
    ) -> Output[Record]:
        """Return the output for these inputs, building it only if the store lacks it or it is damaged.

        Its key depends on its content too. So an output that is built again keeps its key if it comes out
        the same, and otherwise changes the inputs of every step that reads it.

        Args:
            folder: Where outputs of this kind go.
            inputs: Everything that the output depends on.
            build: Writes files into a local folder, and returns any metadata for the manifest.
            revision: That of the step's code. Raise it with any change to what `build` gives, or to what it calls,
                so that stored outputs are built again.
        """
        pointer = _pointer(folder, inputs, revision)
        inputs = {"revision": revision, **inputs}
        if found := self._finished(pointer):
            return found
        with scratch() as local:
            metadata = json.loads(json.dumps(build(local) or {}))
            files = _described(local)
            key = f"{folder}/{fingerprint([inputs, files['checksums'], metadata])}"
            # `clean` keeps what a manifest names, and so the pointer.
            manifest = {"eo_stats": __version__, "inputs": inputs, "pointer": pointer, **files, "facts": metadata}
            self._upload(local, key, manifest)
        self.write(pointer, {"output": key})
        return Output(key, metadata)


def _pointer(folder: str, inputs: Metadata, revision: int) -> str:
    return f"{folder}/{fingerprint({'revision': revision, **inputs})}.json"


def _described(local: Path) -> Metadata:
    """Return the size and the checksum of each file of a local folder."""
    described: Metadata = {"files": {}, "checksums": {}}
    for path in sorted(local.iterdir()):
        described["files"][path.name] = path.stat().st_size
        with path.open("rb") as file:
            described["checksums"][path.name] = checksum(file)
    return described


def _remedy(key: str) -> str:
    if key.startswith(IRREPLACEABLE):
        return "Restore it from a backup: docs/operations.md says what to do without one."
    if key.startswith(("holds/", "backfills/", "class-values/")):
        return "Restore it, or delete it and run again."
    month = re.search(r"/(\d{4}-\d\d)/", key)
    return f"Run {month[1] if month else 'the period'} again, which makes it anew."
