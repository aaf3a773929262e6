"""The Excel workbook, laid out like Teruti's tables: a row for each zone, a column for each class."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from eo_stats.estimation.table import (
    MAP_COUNT,
    NOWCAST,
    SUPPRESSED,
    SYNTHETIC,
    TERRITORY,
    TOTAL,
    UNDERCOUNT,
    UNRELIABLE,
)
from eo_stats.publication.draft import SIMULATED, Draft
from eo_stats.publication.indicator_names import QUALITIES, too_uncertain

_HEADER_ROW = 3
_OTHER_COLUMNS = [
    *("territory", "territory_name", "indicator", "category", "label_fr", "label_en"),
    *("since", "unit", "value", "se", "ci_low", "ci_high", "quality"),
]


def write_workbook(draft: Draft, path: Path) -> None:
    """Write the main indicator, its standard errors, the territory's other indicators, and the notes."""
    # Users' text stays text.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(path, options) as book:
        styles = _styles(book)
        main = draft.table[draft.table["indicator"].isin(draft.subject.by_zone)]
        english, french = draft.subject.indicators[draft.main]
        by_zone = {f"{french} - {english}": "value", "Écart-type - Standard error": "se"} if len(main) else {}
        for name, column in by_zone.items():
            _wide(_sheet(book, name, draft, styles), main, column, styles)
        others = draft.table[draft.table["level"] == TERRITORY].drop(main.index, errors="ignore")
        if len(others):
            sheet = _sheet(book, "Indicateurs - Indicators", draft, styles)
            sheet.write_row(_HEADER_ROW, 0, _OTHER_COLUMNS, styles["header"])
            sheet.set_column(0, len(_OTHER_COLUMNS), 18)
            for row, values in enumerate(others[_OTHER_COLUMNS].itertuples(index=False), _HEADER_ROW + 1):
                sheet.write_row(row, 0, [None if pd.isna(value) else value for value in values])
        sheet = _sheet(book, "Notes", draft, styles)
        sheet.set_column(0, 2, 60)
        sheet.write_row(_HEADER_ROW, 0, ["Qualité - Quality", "Français", "English"], styles["header"])
        notes = [[flag, french, english] for flag, (english, french) in QUALITIES.items()]
        notes += [["Italique gris - Grey italics", *QUALITIES[UNRELIABLE][::-1]], ["s", *QUALITIES[SUPPRESSED][::-1]]]
        notes += [["Source", credit] for credit in draft.lineage["credits"]]
        for row, note in enumerate(notes, _HEADER_ROW + 1):
            sheet.write_row(row, 0, note)


def _styles(book: Any) -> dict[str, Any]:
    header = {"bold": True, "text_wrap": True, "valign": "top", "bg_color": "#e8edf1", "bottom": 1}
    styles: dict[str, dict[str, Any]] = {"title": {"bold": True, "font_size": 13}, "header": header}
    for kind, digits in (("", "#,##0.0"), (" whole", "#,##0")):
        styles[f"good{kind}"] = {"num_format": digits, "align": "right"}
        styles[f"weak{kind}"] = styles[f"good{kind}"] | {"italic": True, "font_color": "#8a8a8a"}
    return {name: book.add_format(style) for name, style in styles.items()}


def _sheet(book: Any, name: str, draft: Draft, styles: dict[str, Any]) -> Any:
    sheet = book.add_worksheet(name)
    title = f"{draft.title}, {draft.period} (vintage {draft.number})"
    sheet.write_string(0, 0, "CONFIDENTIEL - CONFIDENTIAL. " * draft.confidential + title, styles["title"])
    if draft.lineage["simulated"]:
        sheet.write_string(1, 0, SIMULATED)
    if draft.lineage["sample"] is None:
        sheet.write_string(2, 0, " - ".join(QUALITIES[NOWCAST if "anchor" in draft.lineage else MAP_COUNT][::-1]))
    return sheet


def _wide(sheet: Any, rows: pd.DataFrame, column: str, styles: dict[str, Any]) -> None:
    line, zones = pd.factorize(pd.MultiIndex.from_frame(rows[["level", "territory", "territory_name"]]))
    place, categories = pd.factorize(
        pd.MultiIndex.from_frame(rows[["indicator", "category", "label_fr", "label_en", "unit"]])
    )
    values = np.full((len(zones), len(categories)), np.nan)
    flags = np.full((len(zones), len(categories)), "", object)
    uncertain = np.array(list(map(too_uncertain, rows["quality"], rows["cv"], strict=True)), bool)
    values[line, place] = rows[column]
    flags[line, place] = rows["quality"].mask(uncertain, UNRELIABLE)
    titles = [
        f"{code} " * (kind == "area" and code != TOTAL) + " / ".join(dict.fromkeys([french, english])) + f" ({unit})"
        for kind, code, french, english, unit in categories
    ]
    whole = ["" if unit == "ha" else " whole" for *_, unit in categories]
    sheet.set_column(0, 1, 11)
    sheet.set_column(2, 2, 28)
    sheet.set_column(3, 3 + len(titles), 16)
    sheet.set_row(_HEADER_ROW, 78)
    sheet.freeze_panes(_HEADER_ROW + 1, 3)
    sheet.write_row(_HEADER_ROW, 0, ["Niveau / Level", "Code", "Nom / Name", *titles], styles["header"])
    lines = zip(zones, values.tolist(), flags.tolist(), strict=True)
    for row, (zone, numbers, marks) in enumerate(lines, _HEADER_ROW + 1):
        for col, text in enumerate(zone):
            sheet.write_string(row, col, text)
        for col, (number, flag) in enumerate(zip(numbers, marks, strict=True), 3):
            if flag == SUPPRESSED:
                sheet.write_string(row, col, "s", styles["good"])
            elif not math.isnan(number):
                style = "weak" if flag in (UNRELIABLE, UNDERCOUNT, SYNTHETIC) else "good"
                sheet.write_number(row, col, number, styles[style + whole[col - 3]])
