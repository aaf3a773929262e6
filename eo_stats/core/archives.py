"""Files inside a zip or tar archive, which are read in place and addressed as `scene.zip!/folder/band.jp2`."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from eo_stats.core import limits
from eo_stats.core.errors import InputError, first_cause

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_MEMBER = re.compile(r"(?P<archive>.+?\.(?:zip|tar|tar\.gz|tgz))!/(?P<member>.+)", re.IGNORECASE)


def split(href: str) -> tuple[str, str]:
    """Return the archive that holds a file, and the file's path in it; for an ordinary file, itself and nothing."""
    found = _MEMBER.fullmatch(href)
    return (found["archive"], found["member"]) if found else (href, "")


def members(archive: str, content: IO[bytes]) -> list[str]:
    """Return the address of each file of an open archive."""
    with _reading(archive):
        if _is_zip(archive):
            names = [entry.filename for entry in zipfile.ZipFile(content).infolist() if not entry.is_dir()]
        else:
            with tarfile.open(fileobj=content) as tar:
                names = [entry.name.removeprefix("./") for entry in tar if entry.isfile()]
    limits.require_count(archive, len(names), limits.ARCHIVE_FILES, "files", "Unpack it.")
    return [f"{archive}!/{name}" for name in names]


def read_member(href: str, content: IO[bytes], most_bytes: int) -> bytes:
    """Return the start of one file of an open archive."""
    archive, member = split(href)
    with _reading(archive):
        if _is_zip(archive):
            return zipfile.ZipFile(content).open(member).read(most_bytes)
        with tarfile.open(fileobj=content) as tar:
            entry = next(entry for entry in tar if entry.name.removeprefix("./") == member)
            file = tar.extractfile(entry)
            return file.read(most_bytes) if file else b""


def _is_zip(archive: str) -> bool:
    return archive.lower().endswith(".zip")


@contextmanager
def _reading(archive: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        cause = first_cause(error).splitlines()[0].rstrip(":")
        raise InputError(f"{archive} could not be read as an archive: {cause}. Download or copy it again.") from None
