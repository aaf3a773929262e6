"""Reading tables as users save them: any delimiter, decimal commas, Excel, a title above the header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eo_stats.core import limits
from eo_stats.core.errors import InputError, listing, suggest
from eo_stats.core.periods import month_of_date
from eo_stats.core.table_rows import Reading, readings_of
from eo_stats.core.text import code_key, column_key

_HEADER_WITHIN = 50
# Past these, a file is wrong as a whole, and a search for the nearest choice would be slow.
_LISTED_ROWS = 1_000
_COMPARISONS = 200_000
_BATCH_CELLS = 200_000
# Arrow holds a text in its bytes and 8 more, where Python takes some 60 more.
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "nd", "n.d.")
# Arrow's \s has only the spaces of ASCII.
_SPACES = "[\\s\u00a0\u2000-\u200a\u202f\u205f\u3000'\u2019]"
_OTHER_MARK = {",": ".", ".": ","}
_DOUBTFUL = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"


class MissingColumnsError(InputError):
    """No row of a file is a header with the required columns."""


@dataclass
class Faults:
    """What is wrong with a table's rows: the numbers of them all, and the problems of the first ones."""

    rows: set[int] = field(default_factory=set)
    problems: list[tuple[int, str]] = field(default_factory=list)
    gathering: bool = False


@dataclass(frozen=True)
class Table:
    """Cells as text, indexed by the row numbers that the user sees in the file."""

    name: str
    cells: pd.DataFrame
    delimiter: str = ","
    faults: Faults = field(default_factory=Faults)

    def has(self, column: str) -> bool:
        """Tell whether the file has a column."""
        return column in self.cells

    def require(self, *columns: str) -> None:
        """Refuse a file that lacks some columns."""
        if lacking := [column for column in columns if not self.has(column)]:
            raise MissingColumnsError(f"{self.name} lacks the column {listing(lacking)}. Restore it, or export again.")

    def refuse(self, row: int, problem: str) -> InputError:
        """Return the error for one row."""
        return InputError(f"{self.name}, row {row}: {problem}")

    def reject(self, wrong: pd.Series, problem: Callable[[int], str]) -> None:
        """Refuse all the rows that are wrong: at once, or at the end of `checking`."""
        rows = wrong.index[wrong.to_numpy(bool)].tolist()
        self.faults.rows.update(rows)
        self.faults.problems += [(row, problem(row)) for row in rows[:_LISTED_ROWS]]
        if not self.faults.gathering:
            self._raise_faults()

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Gather the bad rows of all the columns that the block reads into one error. Their values are missing."""
        self.faults.gathering = True
        try:
            yield
        except InputError:
            self._raise_faults()  # they may well be its cause
            raise
        finally:
            self.faults.gathering = False
        self._raise_faults()

    def _raise_faults(self) -> None:
        count = len(self.faults.rows)
        problems = sorted(dict.fromkeys(self.faults.problems), key=lambda problem: problem[0])[:_LISTED_ROWS]
        self.faults.rows.clear()
        self.faults.problems.clear()
        if len(problems) == 1:
            raise self.refuse(*problems[0]) from None
        if problems:
            lines = [f"{self.name} has {count:,} bad row{'s' * (count > 1)}:"]
            lines += [f"row {row}: {problem}" for row, problem in problems]
            rest = count - len({row for row, _ in problems})
            raise InputError("\n  ".join(lines + [f"and {rest:,} more."] * bool(rest))) from None

    def empty(self, column: str) -> pd.Series:
        """Return which cells say that there is no value."""
        return self.cells[column].str.lower().isin(_EMPTY)

    def texts(self, column: str) -> pd.Series:
        """Return a column that has a value on every row."""
        values = self.cells[column]
        self.reject(values == "", lambda _: f"'{column}' is empty. Fill it in.")
        return values.astype(object)

    def names(self, column: str) -> pd.Series:
        """Return a column of names, each spelt everywhere as it is spelt most often."""
        return usual_spelling(self.texts(column))

    def unique(self, column: str) -> pd.Series:
        """Return a column in which no value comes twice."""
        values = self.texts(column)
        keys = values.map(code_key)
        if (again := keys.duplicated() & (values != "")).any():
            first = pd.Series(keys.index, keys.index).groupby(keys).transform("first")
            self.reject(
                again, lambda row: f"{column} '{values[row]}' is already on row {first[row]}. Keep one of them."
            )
        return values

    def choices(self, column: str, known: Mapping[str, str], what: str, *, optional: bool = False) -> pd.Series:
        """Translate a column through `known`, whose keys are its accepted spellings.

        Args:
            column: Its name.
            known: The meaning of each spelling.
            what: Ends the message "... is not", as in "a class of the nomenclature".
            optional: Whether an empty cell becomes None, rather than being refused.
        """
        values = self.cells[column].astype(object) if optional else self.texts(column)
        by_key = {code_key(spelling): meaning for spelling, meaning in known.items()}
        found = values.map({value: by_key.get(code_key(value)) for value in values.unique()}).astype(object)
        unknown = found.isna() & ~(self.empty(column) & optional) & (values != "")
        hinted = values[unknown].unique()[: max(min(_COMPARISONS // max(len(known), 1), _LISTED_ROWS), 1)]
        hints = {value: f" {suggest(value, known)}" for value in hinted}
        self.reject(unknown, lambda row: f"{column} '{values[row]}' is not {what}.{hints.get(values[row], '')}")
        return found.where(found.notna(), None)

    def months(self, column: str) -> pd.Series:
        """Return a column of months or of days as months such as `2024-06`, with None for an empty cell."""
        cells = self.cells[column].mask(self.empty(column))
        found = cells.map({text: month_of_date(text) for text in cells.dropna().unique()}).astype(object)
        self.reject(
            cells.notna() & found.isna(),
            lambda row: f"{column} '{cells[row]}' is not a date. Write it as 2024-06, 2024-06-17 or 17/06/2024.",
        )
        day, month = cells.astype(_TEXT).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d{4}").astype(float).to_numpy().T
        if not (day > 12).any():
            self.reject(
                (day != month) & (day > 0) & found.notna(),
                lambda row: f"{column} '{cells[row]}' may have its day or its month first. Write it as 2024-06-17.",
            )
        return found.where(found.notna(), None)

    def numbers(self, column: str, *, whole: bool = False, optional: bool = False, signed: bool = False) -> pd.Series:
        """Return a column as floats, whatever its decimal mark and its thousands separator.

        Args:
            column: Its name.
            whole: Whether to refuse a fraction.
            optional: Whether an empty cell becomes NaN, rather than being refused.
            signed: Whether to accept a negative number.
        """
        raw = self.cells[column].astype(_TEXT)
        empty = self.empty(column)
        self.reject(empty & (not optional), lambda _: f"'{column}' has no value. Fill it in: empty is not read as 0.")
        texts = raw[~empty].str.replace(_SPACES, "", regex=True).str.replace("\u2212", "-")
        values = _as_floats(self._with_decimal_points(column, texts, whole))
        wrong = ~np.isfinite(values) | ((values < 0) & (not signed)) | ((values % 1 != 0) & whole)
        kind = ("a whole number" if whole else "a number") + ("" if signed else ", 0 or more")
        self.reject(wrong, lambda row: f"{column} '{raw[row]}' should be {kind}. Correct it.")
        return values.mask(wrong).reindex(raw.index)

    def _with_decimal_points(self, column: str, texts: pd.Series, whole: bool) -> pd.Series:
        marked = texts[texts.str.contains("[.,]")]
        if marked.empty:
            return texts
        doubtful = marked.str.fullmatch(_DOUBTFUL)
        marks = _decimal_marks(marked)
        if not marks and whole and not marked.str.endswith("000").all():
            marks = {_OTHER_MARK[mark] for mark in marked.str[-4]}  # 1,234 is no whole number as a decimal
        if not marks and not whole and self.delimiter == "," and not marked.str.contains(",").any():
            marks = {"."}
        if not marks:
            marks = set(self._marks_elsewhere)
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
        if not marked.str.contains(thousands, regex=False).any():
            return texts.str.replace(",", ".")
        valid = texts.str.fullmatch(_GROUPED.format(mark=re.escape(thousands)) + rf"(?:{re.escape(decimal)}\d+)?")
        return texts.mask(valid, texts.str.replace(thousands, "", regex=False)).str.replace(",", ".")

    @cached_property
    def _marks_elsewhere(self) -> frozenset[str]:
        """The decimal marks that any of the table's numbers show."""
        marks: set[str] = set()
        for column in self.cells:
            cells = self.cells[column].astype(_TEXT).str.replace(_SPACES, "", regex=True)
            marks |= _decimal_marks(cells[cells.str.fullmatch(r"[+-]?\d+(?:[.,]\d+)+")])
        return frozenset(marks)


def _as_floats(texts: pd.Series) -> pd.Series:
    """Return NaN for what is not a number."""
    try:
        return pd.Series(pc.cast(pa.array(texts), pa.float64()).to_numpy(), texts.index, name=texts.name)
    except pa.ArrowInvalid:
        return pd.to_numeric(texts.astype(object), errors="coerce").astype(float)


def usual_spelling(names: pd.Series) -> pd.Series:
    """Return names with each spelt everywhere as it is spelt most often."""
    usual: dict[str, str] = {}
    return names.map({name: usual.setdefault(code_key(name), name) for name in names.value_counts().index})


def _decimal_marks(numbers: pd.Series) -> set[str]:
    """Return the decimal marks that numbers show: 1,5 and 1.234,5 and 1.234.567 all show a comma; 1,234 shows none."""
    unambiguous = numbers[~numbers.str.fullmatch(_DOUBTFUL)]
    grouped = unambiguous.str.fullmatch(_GROUPED.format(mark=","))
    grouped |= unambiguous.str.fullmatch(_GROUPED.format(mark=r"\."))
    comma_last = unambiguous.str.contains(r",[^.,]*$")
    return {"," if is_comma else "." for is_comma in (comma_last != grouped).unique()}


def read_table(
    path: Path,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    most: tuple[int, str, str] = (limits.TABLE_ROWS, "rows", "Split it."),
) -> Table:
    """Read a CSV or Excel file, whose header is the first row that has the required columns.

    Args:
        path: The file.
        required: Names of columns, as `column_key` writes them.
        aliases: Other names that a column may have, each with its own name.
        most: How many rows it may have, what they are, and what to do if it has more.
    """
    named = {column_key(alias): name for alias, name in (aliases or {}).items()}
    best: list[str] = []
    with closing(readings_of(path)) as readings:
        for reading in readings:
            for number, row in reading.rows:
                header = [named.get(key, key) for key in _keys(path, row)]
                if set(required) <= set(header):
                    table = _table(path, reading, row, aliases or {}, most)
                    if reading.sheet and (other := _sheet_with(path, row, readings)):
                        raise InputError(
                            f"{path} has the same columns on the sheets '{reading.sheet}' and '{other}'. "
                            "Put all the rows on one sheet, and remove the other."
                        )
                    return table
                if (len(set(required) & set(header)), len(header)) > (len(set(required) & set(best)), len(best)):
                    best = header
                if number >= _HEADER_WITHIN:
                    break
    absent = [name for name in required if name not in best]
    raise MissingColumnsError(
        f"{path} lacks the column{'s' * (len(absent) > 1)} {listing(absent)}; "
        f"it has: {listing(best, 12)}. Add or rename them."
    )


def _keys(path: Path, row: list[str]) -> list[str]:
    """Return the names that a row would give to columns."""
    filled = list(filter(None, row))
    limits.require_count(path, len(filled), limits.TABLE_COLUMNS, "columns", "Remove those that are not needed.")
    return list(filter(None, map(column_key, filled)))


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


def _sheet_with(path: Path, header: list[str], readings: Iterable[Reading]) -> str | None:
    """Return the next sheet that has rows under the same header."""
    wanted = set(_keys(path, header))
    for reading in readings:
        filled = (row for _, row in reading.rows if any(row))
        tops = (row[: len(header) + limits.TABLE_COLUMNS] for row in islice(filled, _HEADER_WITHIN))
        if any(set(map(column_key, filter(None, row))) - {""} == wanted for row in tops) and any(filled):
            return reading.sheet
    return None


def _table(
    path: Path, reading: Reading, header: list[str], aliases: Mapping[str, str], most: tuple[int, str, str]
) -> Table:
    names = column_names(header, aliases, str(path))
    places = [place for place, name in enumerate(names) if name]
    fewer = "Remove the columns that are not needed."
    limits.require_count(path, (reading.lines - 1) * len(places), limits.TABLE_CELLS, "cells", fewer)
    body = _body(path, reading, header, places)
    numbers: list[np.ndarray] = []
    columns: list[list[pa.Array]] = [[] for _ in places]
    rows = 0
    size = 0
    while batch := list(islice(body, min(_BATCH_CELLS // len(places), most[0] + 1))):
        rows += len(batch)
        limits.require_count(path, rows, *most)
        limits.require_count(path, rows * len(places), limits.TABLE_CELLS, "cells", fewer)
        numbers.append(np.array([number for number, _ in batch]))
        # A workbook stores a text once, however many cells show it.
        size += sum(sum(map(len, cells)) for _, cells in batch) if reading.sheet else 0
        limits.require_bytes(f"The text in {path}", size, limits.TABLE_BYTES)
        cells = pc.utf8_trim_whitespace(pa.array([cell for _, cells in batch for cell in cells], pa.large_string()))
        for place, column in enumerate(columns):
            column.append(cells.take(np.arange(place, len(cells), len(places))))
    if not rows:
        raise InputError(f"{path} has a header but no rows. Check that it is the right file.")
    arrays = {names[place]: pd.array(pa.chunked_array(own), _TEXT) for place, own in zip(places, columns, strict=True)}
    return Table(str(path), pd.DataFrame(arrays, index=np.concatenate(numbers), copy=False), reading.delimiter)


def _body(path: Path, reading: Reading, header: list[str], places: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the named cells of each row under the header that is not empty."""
    width = len(header)
    first = header[places[0]].strip().casefold()
    keys = [column_key(header[place]) for place in places]
    for number, row in reading.rows:
        if not any(map(str.strip, filter(None, row))):
            continue
        # In a workbook, what lies beside the table is a note. In a text, it shows that cells have moved.
        if len(row) > width and not reading.sheet and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, row {number}: there are more values than columns. "
                "Put quotes around values that hold the delimiter, such as decimal commas."
            )
        plain = len(row) == width == len(places)
        cells = row if plain else [row[place] if place < len(row) else "" for place in places]
        if reading.sheet and len(row) > width and not "".join(row[:width]).strip():
            continue
        # Files put end to end repeat their header.
        if cells[0].strip().casefold() != first or list(map(column_key, cells)) != keys:
            yield number, cells
