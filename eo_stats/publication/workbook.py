"""The Excel workbook, in French and English, laid out like Teruti's tables: a row a zone, a column a class."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from eo_stats.core.languages import LANGUAGES, Names, bilingual, both
from eo_stats.estimation.table import CAUTION, MODELLED, NOWCAST, SUPPRESSED, TERRITORY, TOTAL, UNDERCOUNT
from eo_stats.publication.dates import period_names
from eo_stats.publication.draft import SIMULATED, Draft
from eo_stats.publication.facts import Facts
from eo_stats.publication.html import plain_records
from eo_stats.publication.indicator_names import COLUMN_NAMES, FLAGS, QUALITIES, STORED_UNITS
from eo_stats.publication.masking import SUPPRESSION
from eo_stats.publication.numbers import SHARES, WHOLE
from eo_stats.publication.quoting import INDICATIVE, INTERVAL, QUOTE, quoted
from eo_stats.publication.revisions import CAUSES, causes_in, quoted_revisions
from eo_stats.publication.wording import WITHHELD, WITHHELD_MEANS, level_name

_HEADER_ROW = 3
_LONGEST_SHEET_NAME = 31
_NOTE_WIDTH = 70
_HIDDEN = "s"
_ERRORS = {
    "se": both("Standard error", "Écart-type"),
    "ci_low": both("Lower bound", "Borne inf."),
    "ci_high": both("Upper bound", "Borne sup."),
}
#: What follows a figure in its cell's number format, so that the cell still holds a number.
_MARKS = {CAUTION: "(p)", MODELLED: "(m)", NOWCAST: "(a)", UNDERCOUNT: "(b)"}
_INDICATIVE = "(i)"
_SECRET = "(s)"
_SIGNS = {
    WITHHELD: WITHHELD_MEANS,
    _HIDDEN: QUALITIES[SUPPRESSED],
    **{mark: QUALITIES[flag] for flag, mark in _MARKS.items()},
    _INDICATIVE: both(
        "Indicative: counted on the map or predicted from it, with an unknown error",
        "Indicatif : compté sur la carte ou prédit par elle, avec une erreur inconnue",
    ),
}
_NAMING = ["indicator", "category", "label_fr", "label_en"]
_REVISED = ["value_before", "value", "revision", "se", "ci_low", "ci_high", "ci_low_before", "ci_high_before"]
_REASON = both("Reason for this vintage", "Motif de cette édition")


def write_workbook(draft: Draft, path: Path) -> None:
    """Write the figures by zone, their errors and intervals, the territory's other figures, revisions and notes."""
    table = draft.table
    by_zone = table["indicator"].isin(draft.subject.by_zone)
    others = table[~by_zone & (table["level"] == TERRITORY)]
    # Users' text stays text.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(path, options) as book:
        sheets = _Sheets(book, draft)
        if by_zone.any():
            sheets.by_zone(quoted(table[by_zone]))
        if len(others):
            columns = ["territory", "territory_name", *_NAMING, "since", "unit", "value", *_ERRORS, "quality"]
            sheets.listing(both("Indicators", "Indicateurs"), quoted(others), columns)
        if draft.revisions is not None:
            moved = quoted_revisions(draft.revisions[draft.revisions["level"] == TERRITORY])
            sheets.listing(both("Revisions", "Révisions"), moved, [*_NAMING, "unit", *_REVISED, *causes_in(moved)])
        sheets.notes()


class _Sheets:
    """Adds a draft's sheets to a workbook."""

    def __init__(self, book: Any, draft: Draft) -> None:
        self._book = book
        self._draft = draft
        self._facts = Facts.of(draft)
        self._title = book.add_format({"bold": True, "font_size": 13})
        self._wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        self._header = book.add_format(
            {"bold": True, "text_wrap": True, "valign": "top", "bg_color": "#e8edf1", "bottom": 1}
        )
        self._style = cache(self._new_style)

    def _new_style(self, unit: str, mark: str) -> Any:
        digits = "0.0000" if unit in SHARES else "#,##0" if unit in WHOLE else "#,##0.0"
        return self._book.add_format({"num_format": digits + f'" {mark}"' * bool(mark), "align": "right"})

    def _sheet(self, names: Names, header: Sequence[str], height: float, remark: str = "") -> Any:
        draft = self._draft
        sheet = self._book.add_worksheet(bilingual(names, " - ")[:_LONGEST_SHEET_NAME])
        titles = both(
            "{title}, {period} (vintage {number})",
            "{title}, {period} (édition {number})",
            title=draft.titles,
            period=period_names(draft.covers),
            number=draft.number,
        )
        sheet.write_string(0, 0, "CONFIDENTIEL - CONFIDENTIAL. " * draft.confidential + bilingual(titles), self._title)
        if self._facts.simulated:
            sheet.write_string(1, 0, bilingual(SIMULATED))
        caveat = bilingual(QUALITIES[self._facts.caveat]) if self._facts.caveat else ""
        reference = bilingual(self._facts.reference) if self._facts.reference else ""
        sheet.write(2, 0, ". ".join(filter(None, [reference, caveat, remark])))
        sheet.set_row(_HEADER_ROW, height)
        sheet.write_row(_HEADER_ROW, 0, header, self._header)
        sheet.set_paper(9)  # A4
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.repeat_rows(_HEADER_ROW)
        return sheet

    def by_zone(self, rows: pd.DataFrame) -> None:
        """Add a sheet of figures, then one of standard errors and one for each bound, if there are any."""
        line, zones = pd.factorize(pd.MultiIndex.from_frame(rows[["level", "territory", "territory_name"]]))
        place, categories = pd.factorize(pd.MultiIndex.from_frame(rows[[*_NAMING, "unit"]]))
        levels = {level: bilingual(_level_names(level)) for level in rows["level"].unique()}
        header = [bilingual(COLUMN_NAMES[column]) for column in ("level", "territory", "territory_name")]
        header += [_column_title(*category) for category in categories]
        units = [unit for *_, unit in categories]

        def grid(values: Any, empty: Any) -> list[list[Any]]:
            cells = np.full((len(zones), len(categories)), empty, object)
            cells[line, place] = values
            return cells.tolist()

        sheets = {"value": self._draft.subject.indicators[self._draft.main], **_ERRORS}
        for column, names in sheets.items():
            if column.startswith("ci_") and rows[column].isna().all():
                continue
            remark = both("Signs: see the sheet Notes", "Signes : voir l'onglet Notes")
            sheet = self._sheet(names, header, 92, bilingual(remark))
            sheet.set_column(0, 0, 19)
            sheet.set_column(1, 1, 11)
            sheet.set_column(2, 2, 28)
            sheet.set_column(3, len(header), 16)
            sheet.freeze_panes(_HEADER_ROW + 1, 3)
            cells = grid(_cells(rows, column), math.nan)
            marks = grid(_marks(rows, column), "")
            for index, (level, code, name) in enumerate(zones):
                row = _HEADER_ROW + 1 + index
                for col, text in enumerate((levels[level], code, name)):
                    sheet.write_string(row, col, text)
                self._write_figures(sheet, row, 3, zip(cells[index], units, marks[index], strict=True))

    def _write_figures(self, sheet: Any, row: int, first: int, figures: Iterable[tuple[Any, str, str]]) -> None:
        for col, (cell, unit, mark) in enumerate(figures, first):
            if isinstance(cell, str):
                sheet.write_string(row, col, cell, self._style(unit, ""))
            elif not math.isnan(cell):
                sheet.write_number(row, col, cell, self._style(unit, mark))

    def listing(self, names: Names, rows: pd.DataFrame, columns: Sequence[str]) -> None:
        """Add a sheet with a line for each row."""
        revised = "revision" in rows and self._draft.reason
        remark = f"{bilingual(_REASON)} : {self._draft.reason}" if revised else ""
        sheet = self._sheet(names, [bilingual((COLUMN_NAMES | CAUSES)[column]) for column in columns], 62, remark)
        sheet.freeze_panes(_HEADER_ROW + 1, 0)
        named = {"indicator": self._draft.subject.indicators, "unit": STORED_UNITS, "quality": FLAGS}
        numeric = {column for column in columns if pd.api.types.is_float_dtype(rows[column])}
        for col, column in enumerate(columns):
            sheet.set_column(col, col, 44 if column in ("indicator", "label_fr", "label_en") else 17)
        cells = {column: _cells(rows, column) for column in numeric}
        marks = {column: _marks(rows, column) for column in numeric}
        for index, record in enumerate(plain_records(rows[list(columns)])):
            row = _HEADER_ROW + 1 + index
            for col, (column, value) in enumerate(record.items()):
                if column in numeric:
                    self._write_figures(sheet, row, col, [(cells[column][index], record["unit"], marks[column][index])])
                elif pd.notna(value) and value:
                    pair = named.get(column, {}).get(value)
                    sheet.write_string(row, col, bilingual(pair) if pair else value)

    def notes(self) -> None:
        """Add the meaning of the signs and the flags, the reason for the vintage, and the credits."""
        sheet = self._sheet(both("Notes", "Notes"), ["", "Français", "English"], 16)
        sheet.set_column(0, 0, 38)
        sheet.set_column(1, 2, _NOTE_WIDTH)
        notes: dict[str, Names] = dict(_SIGNS)
        if self._draft.confidential:
            notes[_SECRET] = both("Hidden in the public files", "Sous secret dans les fichiers publics")
        notes[bilingual(both("Empty cell", "Case vide"))] = both(
            "Unknown or not applicable, never 0", "Inconnu ou sans objet, jamais 0"
        )
        notes[bilingual(both("Bounds", "Bornes"))] = both(
            "Those of the 95 % interval, where there is one", "Celles de l'intervalle à 95 %, lorsqu'il existe"
        )
        notes |= {bilingual(FLAGS[flag]): meaning for flag, meaning in QUALITIES.items()}
        lines = [[sign, french, english] for sign, (english, french) in notes.items()]
        lines += [[bilingual(_REASON), self._draft.reason]] if self._draft.reason else []
        lines += [["Source", credit] for credit in self._facts.credits]
        for row, line in enumerate(lines, _HEADER_ROW + 1):
            # LibreOffice does not fit a row to its wrapped text when it opens a file.
            sheet.set_row(row, 15 * max(len(text) // (_NOTE_WIDTH - 10) + 1 + text.count("\n") for text in line))
            for col, text in enumerate(line):
                sheet.write_string(row, col, text, self._wrapped)


def _level_names(level: str) -> Names:
    english, french = (level_name(level, language) for language in LANGUAGES)
    return english, french


def _column_title(indicator: str, code: str, french: str, english: str, unit: str) -> str:
    prefix = f"{code} " * (indicator == "area" and code != TOTAL)
    return f"{prefix}{bilingual((english, french))} ({bilingual(STORED_UNITS.get(unit, (unit, unit)))})"


def _cells(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Return a column's numbers, with a sign in place of each that is hidden or may not be quoted."""
    cells = rows[column].to_numpy(object, copy=True)
    if column in ("value", "value_before"):
        cells[rows[column.replace("value", QUOTE)] == INTERVAL] = WITHHELD
    cells[rows["quality"] == SUPPRESSED] = _HIDDEN
    return cells


def _marks(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Return what follows each number of a column."""
    marks = pd.Series("", rows.index, "str")
    if column == "value":
        marks = rows["quality"].map(_MARKS).fillna(marks.mask(rows[QUOTE] == INDICATIVE, _INDICATIVE)).astype("str")
    if SUPPRESSION in rows:
        marks = marks.mask(rows[SUPPRESSION] != "", marks + _SECRET)
    return marks.to_numpy(object)
