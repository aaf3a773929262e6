"""The rows of a CSV file or of a workbook, one at a time, so that memory follows what they hold."""

import csv
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import compress, count, islice, repeat
from operator import is_not
from pathlib import Path
from typing import Any

import openpyxl

from eo_stats.core import limits
from eo_stats.core.errors import InputError
from eo_stats.core.formats import format_name, unread
from eo_stats.core.text_files import count_lines, encoding_of, read_lines, require_file

_WORKBOOKS = (".xlsx", ".xlsm")
_EXCEL_ROWS = 1_048_576
# The parsers of XML raise kinds of SyntaxError.
_DAMAGED = (ValueError, LookupError, TypeError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error)
_AS_CSV = "Save the sheet as .csv."

#: Each row's number as the user sees it, and its cells.
Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Reading:
    """One way to see a file as rows: a sheet of a workbook, or a text with one delimiter.

    Attributes:
        rows: They can be read once.
        sheet: Its name, in a workbook.
        delimiter: That of a text.
        lines: How many lines a text has; a sheet's are unknown until they are read.
    """

    rows: Rows
    sheet: str = ""
    delimiter: str = ","
    lines: int = 0


def readings_of(path: Path) -> Generator[Reading]:
    """Yield each way to see a file as rows."""
    require_file(path, limits.TABLE_BYTES)
    if format_name(path):
        raise unread(path, "tables")
    if path.suffix.lower() in _WORKBOOKS:
        yield from _sheets(path)
        return
    lines = count_lines(path)
    limits.require_count(path, lines - 1, limits.TABLE_ROWS, "rows")
    encoding = encoding_of(path)
    for delimiter in ",;\t|":
        with closing(_csv_rows(path, encoding, delimiter)) as rows:
            yield Reading(rows, delimiter=delimiter, lines=lines)


def _csv_rows(path: Path, encoding: str, delimiter: str) -> Generator[tuple[int, list[str]]]:
    reader = csv.reader(read_lines(path, encoding), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}. Look for an unclosed quote.") from None


@contextmanager
def _as_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGED:
        raise InputError(f"{path} is not an Excel workbook. Save it again as .xlsx or .csv.") from None


def _sheets(path: Path) -> Iterator[Reading]:
    """Yield the sheets. pandas would read an error such as #DIV/0! as an empty cell."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")  # on what it would not save
        with _as_workbook(path):
            _require_unpackable(path)
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state a size that leaves rows out
                yield Reading(_sheet_rows(path, sheet), sheet.title)


def _require_unpackable(path: Path) -> None:
    """Check the sizes that a workbook states for its parts, past which zipfile reads nothing."""
    with zipfile.ZipFile(path) as archive:
        sizes = {part.filename.lower(): part.file_size for part in archive.infolist()}
    limits.require_count(path, len(sizes), limits.ARCHIVE_FILES, "parts", _AS_CSV)
    limits.require_usual_inflation(path, sum(sizes.values()), _AS_CSV)
    limits.require_bytes(f"{path}, once unpacked,", sum(sizes.values()), limits.SHEET_BYTES, _AS_CSV)
    for name, size in sizes.items():
        if "sharedstrings" in name:
            limits.require_bytes(f"The text in {path}", size, limits.SHARED_TEXT_BYTES, _AS_CSV)
        elif name.endswith((".rels", "styles.xml", "workbook.xml", "types].xml")) or name.startswith("docprops/"):
            limits.require_bytes(f"The part {name} of {path}", size, limits.WORKBOOK_PART_BYTES, _AS_CSV)


def _sheet_rows(path: Path, sheet: Any) -> Rows:
    """Yield the rows that hold a value, each as far as its last one. A cell that is only formatted is nothing."""
    with _as_workbook(path):
        for number, row in enumerate(sheet.values, 1):
            if number > _EXCEL_ROWS:
                raise ValueError("a row lies beyond the end of the sheet")
            if filled := len(row) - row.count(None):
                places = compress(count(1), map(is_not, row, repeat(None)))
                yield number, list(map(_text, row[: next(islice(places, filled - 1, None))]))


def _text(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)
