"""Writing local files so that they appear whole or not at all."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eo_stats.core.errors import InputError, StoreError, first_cause

_FULL_BYTES = 2**20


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
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder. An error that comes of a full disk is replaced by one that says so."""
    with tempfile.TemporaryDirectory(prefix="eo-stats-") as folder:
        full = StoreError(f"The disk of {tempfile.gettempdir()} is full. Free some space, or name another in TMPDIR.")
        try:
            yield Path(folder)
        except Exception as error:
            # A draft that filled the disk may be gone already.
            if shutil.disk_usage(folder).free < _FULL_BYTES or "No space left" in first_cause(error):
                raise full from None
            raise
