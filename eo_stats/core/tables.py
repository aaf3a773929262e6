"""Reading tables as users save them: any delimiter, decimal commas, Excel, a title above the header."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import openpyxl
import pandas as pd

from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.names import code_key, column_key

MAX_BYTES = 500_000_000
_HEADER_WITHIN = 50
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "nd", "n.d.")
_WORKBOOKS = (".xlsx", ".xlsm")
_SPACES, _OTHER_MARK = "[\\s'\u2019]", {",": ".", ".": ","}
_DOUBTFUL = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"


@dataclass(frozen=True)
class Table:
    """Cells as text, indexed by the row numbers that the user sees in the file."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ","

    def has(self, column: str) -> bool:
        """Tell whether the file has a column."""
        return column in self.cells

    def refuse(self, row: int, problem: str) -> InputError:
        """Return the error for one row."""
        return InputError(f"{self.name}, row {row}: {problem}")

    def empty(self, column: str) -> pd.Series:
        """Return which cells say that there is no value."""
        return self.cells[column].str.casefold().isin(_EMPTY)

    def texts(self, column: str) -> pd.Series:
        """Return a column that has a value on every row."""
        values = self.cells[column]
        if (values == "").any():
            raise self.refuse((values == "").idxmax(), f"'{column}' is empty. Fill it in.")
        return values

    def names(self, column: str) -> pd.Series:
        """Return a column of names, each spelt everywhere as it is spelt most often."""
        return usual_spelling(self.texts(column))

    def unique(self, column: str) -> pd.Series:
        """Return a column in which no value comes twice."""
        values = self.texts(column)
        keys = values.map(code_key)
        if keys.duplicated().any():
            row = keys.duplicated().idxmax()
            first = (keys == keys[row]).idxmax()
            raise self.refuse(row, f"{column} '{values[row]}' is already on row {first}. Keep one of them.")
        return values

    def choices(self, column: str, known: Mapping[str, str], what: str, *, optional: bool = False) -> pd.Series:
        """Translate a column through `known`, whose keys are its accepted spellings.

        An empty cell becomes None if the column is optional.
        """
        values = self.cells[column] if optional else self.texts(column)
        by_key = {code_key(spelling): meaning for spelling, meaning in known.items()}
        found = values.map({value: by_key.get(code_key(value)) for value in values.unique()}).astype(object)
        unknown = found.isna() & ~(self.empty(column) & optional)
        if unknown.any():
            value = values[unknown.idxmax()]
            raise self.refuse(unknown.idxmax(), f"{column} '{value}' is not {what}. {suggest(value, known)}")
        return found.where(found.notna(), None)

    def numbers(self, column: str, *, whole: bool = False, optional: bool = False, signed: bool = False) -> pd.Series:
        """Return a column of numbers, with NaN for an empty cell if the column is optional."""
        raw, empty = self.cells[column], self.empty(column)
        if empty.any() and not optional:
            raise self.refuse(empty.idxmax(), f"'{column}' has no value. Fill it in: empty is not read as 0.")
        texts = raw[~empty].str.replace(_SPACES, "", regex=True).str.replace("\u2212", "-")
        values = pd.to_numeric(self._with_decimal_points(column, texts, whole), errors="coerce").astype(float)
        wrong = ~np.isfinite(values) | ((values < 0) & (not signed)) | ((values % 1 != 0) & whole)
        if wrong.any():
            kind = ("a whole number" if whole else "a number") + ("" if signed else ", 0 or more")
            raise self.refuse(wrong.idxmax(), f"{column} '{raw[wrong.idxmax()]}' should be {kind}. Correct it.")
        return values.reindex(raw.index)

    def _with_decimal_points(self, column: str, texts: pd.Series, whole: bool) -> pd.Series:
        marked = texts[texts.str.contains("[.,]")]
        if marked.empty:
            return texts
        doubtful, marks = marked.str.fullmatch(_DOUBTFUL), _decimal_marks(marked)
        if not marks and whole and not marked.str.endswith("000").all():
            marks = {_OTHER_MARK[mark] for mark in marked.str[-4]}  # 1,234 is no whole number as a decimal
        if not marks and not whole and self.delimiter == "," and not marked.str.contains(",").any():
            marks = {"."}
        if not marks:
            cells = self.cells.stack().str.replace(_SPACES, "", regex=True)
            marks = _decimal_marks(cells[cells.str.fullmatch(r"[+-]?\d+([.,]\d+)+")])
        if len(marks) != 1 and doubtful.any():
            row = doubtful.idxmax()
            raise self.refuse(
                row,
                f"in {column} '{marked[row]}', the mark could separate decimals or thousands. "
                "Save the numbers without a thousands separator, and with other than three decimals.",
            )
        if len(marks) != 1:
            return texts.str.replace(",", ".")
        decimal = marks.pop()
        thousands = _OTHER_MARK[decimal]
        valid = texts.str.fullmatch(_GROUPED.format(mark=re.escape(thousands)) + rf"(?:{re.escape(decimal)}\d+)?")
        return texts.mask(valid, texts.str.replace(thousands, "", regex=False)).str.replace(",", ".")


def usual_spelling(names: pd.Series) -> pd.Series:
    """Return names with each spelt everywhere as it is spelt most often."""
    usual: dict[str, str] = {}
    for name in names.value_counts().index:
        usual.setdefault(code_key(name), name)
    return names.map({name: usual[code_key(name)] for name in names.unique()})


def _decimal_marks(numbers: pd.Series) -> set[str]:
    """Return the decimal marks that numbers show: 1,5 and 1.234,5 and 1.234.567 all show a comma; 1,234 shows none."""
    sure = numbers[~numbers.str.fullmatch(_DOUBTFUL)]
    grouped = sure.str.fullmatch(_GROUPED.format(mark=",")) | sure.str.fullmatch(_GROUPED.format(mark=r"\."))
    last = sure.str.extract(r"([.,])[^.,]*$")[0]
    return set(last[~grouped]) | {_OTHER_MARK[mark] for mark in last[grouped]}


def read_text(path: Path) -> str:
    """Return a text file's content, saved as UTF-8, UTF-16 or by a Western Windows."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB. Split it.")
    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError(f"{path} is not a text file. Save it as text in UTF-8; for a table, as .csv or .xlsx.")
    return str(match).removeprefix("\ufeff")


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Table:
    """Read a CSV or Excel file, whose header is the first row that has the required columns.

    Args:
        path: The file.
        required: Names of columns, as `column_key` writes them.
        aliases: Other names that a column may have, each with its own name.
    """
    named = {column_key(alias): name for alias, name in (aliases or {}).items()}
    best: list[str] = []
    readings = _readings(path)
    for sheet, delimiter, rows in readings:
        for number, row in rows:
            header = [named.get(key, key) for key in map(column_key, row)]
            if set(required) <= set(header):
                table = _table(str(path), column_names(row, aliases or {}, str(path)), rows, delimiter, row)
                if sheet and (twin := _sheet_with(row, readings)):
                    raise InputError(
                        f"{path} has the same columns on the sheets '{sheet}' and '{twin}'. "
                        "Put all the rows on one sheet, and remove the other."
                    )
                return table
            if (len(set(required) & set(header)), len(header)) > (len(set(required) & set(best)), len(best)):
                best = header
            if number >= _HEADER_WITHIN:
                break
    absent = [name for name in required if name not in best]
    raise InputError(
        f"{path} lacks the column{'s' * (len(absent) > 1)} {listing(absent)}; "
        f"it has: {listing(filter(None, best), 12)}. Add or rename them."
    )


def column_names(header: Sequence[str], aliases: Mapping[str, str], owner: str) -> list[str]:
    """Return the name of each column. An alias stands in only for a column that the file lacks."""
    keys = [column_key(name) for name in header]
    named = {column_key(alias): name for alias, name in aliases.items() if name not in keys}
    names = [named.get(key, key) for key in keys]
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        first, second, *_ = (given for given, name in zip(header, names, strict=True) if name == twice)
        if column_key(first) == column_key(second):
            raise InputError(f"{owner} has the column '{first}' twice. Keep one.")
        raise InputError(f"{owner}: either '{first}' or '{second}' could be '{twice}'. Give the right one that name.")
    return names


_Rows = Iterable[tuple[int, list[str]]]


def _sheet_with(header: list[str], readings: Iterable[tuple[str, str, _Rows]]) -> str | None:
    """Return the next sheet that has rows under the same header."""
    wanted = set(map(column_key, header)) - {""}
    for sheet, _, rows in readings:
        filled = (row for _, row in rows if any(row))
        if any(set(map(column_key, row)) - {""} == wanted for row in islice(filled, _HEADER_WITHIN)) and any(filled):
            return sheet
    return None


def _readings(path: Path) -> Iterator[tuple[str, str, _Rows]]:
    """Yield each way to see the file as rows, with its sheet and its delimiter."""
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or .csv.")
    if path.suffix.lower() in _WORKBOOKS and path.is_file():
        for sheet, rows in _sheets(path).items():
            yield sheet, ",", enumerate(rows, 1)
        return
    text = read_text(path).replace("\0", "")  # the padding of fixed-width exports
    for delimiter in ",;\t|":
        yield "", delimiter, _csv_rows(path, text, delimiter)


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return a workbook's cells as text. pandas would read an error such as #DIV/0! as an empty cell."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # openpyxl's remarks on styles that it would not save
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some programs state a size that leaves rows out
                sheets = {sheet.title: [list(map(_text, row)) for row in sheet.values] for sheet in book.worksheets}
    except (ValueError, KeyError, zipfile.BadZipFile):
        raise InputError(f"{path} is not an Excel workbook. Save it again as .xlsx or .csv.") from None
    for rows in sheets.values():
        width = max(map(len, rows), default=0)
        for row in rows:
            row += [""] * (width - len(row))
    return sheets


def _text(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _csv_rows(path: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}. Look for an unclosed quote.") from None


def _table(name: str, header: list[str], rows: _Rows, delimiter: str, written: list[str]) -> Table:
    width, numbers, kept = len(header), [], []
    first, keys = written[0].strip(), [column_key(cell) for cell in written]
    for number, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[width:]):
            raise InputError(
                f"{name}, row {number}: there are more values than columns. "
                "Put quotes around values that hold the delimiter, such as decimal commas."
            )
        # Files put end to end repeat their header.
        if any(cells) and (cells[0].casefold() != first.casefold() or list(map(column_key, cells)) != keys):
            numbers.append(number)
            kept.append(cells[:width] + [""] * (width - len(cells)))
    if not kept:
        raise InputError(f"{name} has a header but no rows. Check that it is the right file.")
    return Table(name, pd.DataFrame(kept, index=numbers, columns=header).drop(columns="", errors="ignore"), delimiter)
