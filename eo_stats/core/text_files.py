"""Reading users' text files, saved as UTF-8, UTF-16 or by a Western Windows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import charset_normalizer
import numpy as np

from eo_stats.core import limits
from eo_stats.core.errors import InputError

_BLOCK_BYTES = 2**20


def require_file(path: Path, most_bytes: int) -> None:
    """Refuse what is not a file, or is too large."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    limits.require_bytes(path, path.stat().st_size, most_bytes)


def blocks_of(path: Path) -> Iterator[bytes]:
    """Yield a file's bytes, a block at a time."""
    with path.open("rb") as file:
        yield from iter(partial(file.read, _BLOCK_BYTES), b"")


def count_lines(path: Path) -> int:
    """Count a file's line ends, of any system, without decoding it."""
    ends = ((block, b"\n" if b"\n" in block else b"\r") for block in blocks_of(path))
    return sum(int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end))) for block, end in ends)


def encoding_of(path: Path) -> str:
    """Return a file's encoding, judging by the first block that is not ASCII."""
    sample = next((block for block in blocks_of(path) if not block.isascii()), b"")
    # A block may end within a character, unless it is of UTF-16, which has zero bytes.
    whole = sample.rstrip(bytes(range(128, 256))) if len(sample) == _BLOCK_BYTES and 0 not in sample else sample
    return encoding_in(whole, path, ["utf_8", "utf_16", "cp1252"]).replace("utf_8", "utf_8_sig")


def encoding_in(text: bytes, path: Path, encodings: list[str]) -> str:
    """Return which of some encodings a text from a file has."""
    matches = charset_normalizer.from_bytes(text, cp_isolation=encodings, threshold=1.0)
    if not matches:
        raise _not_text(path)
    # The library ranks by likely letters, so rare ones would put Windows-1252 before valid UTF-8.
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


def read_text(path: Path, most_bytes: int) -> str:
    """Return a text file's content."""
    require_file(path, most_bytes)
    try:
        return path.read_text(encoding=encoding_of(path))
    except UnicodeError:
        raise _not_text(path) from None


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield a text file's lines, with their ends."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            for line in iter(partial(file.readline, limits.LINE_CHARACTERS + 1), ""):
                if len(line) > limits.LINE_CHARACTERS:
                    limits.require_count(
                        path, len(line), limits.LINE_CHARACTERS, "characters on a line", "Check that it is a table."
                    )
                yield line.replace("\0", "")  # the padding of fixed-width exports
    except UnicodeError:
        raise _not_text(path) from None


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not a text file, or mixes encodings. Save it as text in UTF-8; for a table, as .csv or .xlsx."
    )
