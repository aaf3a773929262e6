"""A sample as an Excel workbook, for its observers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import xlsxwriter

from eo_stats.core.nomenclatures import Nomenclature


def write_sample_workbook(
    table: pd.DataFrame,
    lists: Mapping[str, Nomenclature],
    label_column: str,
    path: Path,
    other_classes: Sequence[str] = (),
) -> None:
    """Write the units, with a drop-down list in some columns, whose choices are on further sheets.

    The columns of `other_classes` get the same list as `label_column`.
    """
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet("sample")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.shape[1] - 1, 16)
        for number, row in enumerate([table.columns, *table.to_numpy(object, na_value=None)]):
            sheet.write_row(number, 0, row)
        for name, classes in lists.items():
            legend = book.add_worksheet("classes" if name == label_column else "uses")
            rows = [("code", "label_en", "label_fr"), *((c.code, c.label_en, c.label_fr) for c in classes.classes)]
            for number, cells in enumerate(rows):
                legend.write_row(number, 0, cells)
            legend.autofit()
            # A code, a French label or ? may be typed instead, and the import checks them.
            choices = {"validate": "list", "source": f"={legend.name}!$B$2:$B${len(rows)}", "show_error": False}
            listed = [name, *(other_classes if name == label_column else ())]
            for column in map(table.columns.get_loc, listed):
                # As text, or a code such as 1.1 would become a date.
                sheet.set_column(column, column, 30, book.add_format({"num_format": "@"}))
                sheet.data_validation(1, column, len(table), column, choices)
