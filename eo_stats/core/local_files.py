"""Writing local files so that they appear whole or not at all."""

import errno
import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from eo_stats.core.errors import EoStatsError, InputError, StoreError, first_cause

_FULL_BYTES = 2**20
_BLOCK_BYTES = 2**20
# As the system, SQLite, MinIO and libtiff say it.
_NO_ROOM = ("No space left", "quota exceeded", "disk is full", "minimum free drive threshold", "Write error at")


class DiskFullError(StoreError):
    """A file or a folder could not be written for lack of space."""

    def __init__(self, place: Path | str) -> None:
        super().__init__(f"The disk of {place} is full. Free some space, and run again.")
        self.place = Path(place)


def is_disk_full(error: BaseException) -> bool:
    """Tell whether an error says that a disk or a quota is full."""
    coded = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return coded or any(words in first_cause(error) for words in _NO_ROOM)


def checksum(file: BinaryIO) -> str:
    """Return the SHA-256 of an open file."""
    digest = hashlib.sha256()
    while block := file.read(_BLOCK_BYTES):
        digest.update(block)
    return digest.hexdigest()


@contextmanager
def naming_the_disk(place: Path) -> Iterator[None]:
    """Replace a library's error, if it comes of a full disk. Our own errors already name their place."""
    try:
        yield
    except EoStatsError:
        raise
    except Exception as error:
        if is_disk_full(error):
            named = getattr(error, "filename2", None) or getattr(error, "filename", None)
            raise DiskFullError(Path(str(named)).parent if named else place) from None
        # Some libraries do not say why a write failed.
        if place.exists() and shutil.disk_usage(place).free < _FULL_BYTES:
            raise DiskFullError(place) from None
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour to write, which takes the place of `path` on success."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        draft.unlink()
    except OSError as error:
        if is_disk_full(error):
            raise DiskFullError(path.parent) from None
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        with naming_the_disk(path.parent):
            yield draft
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder. If its own disk fills up, the error says how to choose another."""
    root = Path(tempfile.gettempdir())
    folder = root
    try:
        with naming_the_disk(root), tempfile.TemporaryDirectory(prefix="eo-stats-") as name:
            folder = Path(name)
            with naming_the_disk(folder):
                yield folder
    except DiskFullError as error:
        if error.place != root and not error.place.is_relative_to(folder):
            raise
        raise StoreError(f"The disk of {root} is full. Free some space, or name another in TMPDIR.") from None
