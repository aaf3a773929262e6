"""The store's JSON records, each of which carries its format and its own checksum."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from eo_stats.core.errors import InputError

#: The version of the manifests, and of every record in the store. Format 1 had no checksums.
FORMAT = 2
_CHECKSUM = "sha256"

#: Free-form JSON, such as the inputs of a step, which are only hashed. A record that is read again has a `TypedDict`.
Metadata = dict[str, Any]


def fingerprint(inputs: Any) -> str:
    """Return a short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def _serialised(record: Metadata) -> bytes:
    return json.dumps(record, ensure_ascii=False, allow_nan=False).encode()


def encode(record: Mapping[str, Any]) -> bytes:
    """Return a record as it is stored."""
    stamped = {**record, "format": FORMAT}
    return _serialised({**stamped, _CHECKSUM: hashlib.sha256(_serialised(stamped)).hexdigest()})


def decode(data: bytes, href: str) -> Metadata:
    """Return a stored record, or raise `ValueError` if it is not as it was written."""
    record = json.loads(data)
    if not isinstance(record, dict):
        raise ValueError("not a record")
    if not record:  # what a user puts in the place of a lost record
        return record
    checksum = record.pop(_CHECKSUM, None)
    version = record.get("format")
    if not isinstance(version, int):
        raise ValueError("no format")
    if checksum is not None and checksum != hashlib.sha256(_serialised(record)).hexdigest():
        raise ValueError("wrong checksum")
    if version > FORMAT:
        raise InputError(f"{href} was written by a later eo-stats. Upgrade this one.")
    if checksum is None and not (version == 1 and _fits_its_name(record, href)):
        raise ValueError("no checksum")
    return record


def _fits_its_name(record: Metadata, href: str) -> bool:
    """Format 1 named plans and lists by their fingerprint, which serves as their checksum."""
    named = re.search(r"/([0-9a-f]{20})\.json$", href)
    return not named or named[1] == fingerprint({name: value for name, value in record.items() if name != "format"})
