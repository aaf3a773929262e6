"""How large a user's file may be. Each limit is above real use, and is checked before the work that it bounds."""

from pathlib import Path

from eo_stats.core.errors import InputError

MB = 10**6

TABLE_BYTES = 500 * MB
TABLE_ROWS = 5_000_000
TABLE_COLUMNS = 2_000
TABLE_CELLS = 60_000_000
LINE_CHARACTERS = 1_000_000

# The unpacked parts of a workbook. Sheets are read row by row, and the others whole.
SHEET_BYTES = 1_000 * MB
SHARED_TEXT_BYTES = 100 * MB
WORKBOOK_PART_BYTES = 10 * MB

MODEL_CLASSES = 100
CROSSWALK_CODES = 100_000

#: By suffix; YAML only names the classes.
ANNOTATION_BYTES = {".json": 200 * MB, ".xml": 50 * MB, ".txt": 50 * MB, ".yaml": MB // 10}
ANNOTATION_FOLDER_BYTES = 500 * MB
ANNOTATION_FILES = 100_000

FEATURES = 5_000_000
VECTOR_BYTES = 4_000 * MB
#: GeoJSON and the like, whose features cannot be counted without reading them.
VECTOR_TEXT_BYTES = 1_000 * MB
EDIGEO_BYTES = 200 * MB
ARCHIVE_FILES = 10_000

# Real XML and JSON shrink some 5 to 40 times. Below this size, any ratio is harmless.
_MOST_INFLATION = 200
_HARMLESS_BYTES = 20 * MB


def require_bytes(owner: object, size: int, limit: int, remedy: str = "Split it.") -> None:
    """Refuse a file, or a part of one, that is larger than its limit."""
    if size > limit:
        raise InputError(f"{owner} is larger than the limit of {limit / MB:,g} MB. {remedy}")


def require_count(owner: object, count: int, limit: int, what: str, remedy: str = "Split it.") -> None:
    """Refuse a file that has more rows, classes or features than their limit."""
    if count > limit:
        raise InputError(f"{owner} has more than the limit of {limit:,} {what}. {remedy}")


def require_usual_inflation(path: Path, unpacked: int, remedy: str) -> None:
    """Refuse compressed text that grows far more than real data does."""
    if unpacked > max(_HARMLESS_BYTES, _MOST_INFLATION * path.stat().st_size):
        raise InputError(f"{path} unpacks to more than the limit of {_MOST_INFLATION} times its size. {remedy}")
