"""Writing tables as CSV that is safe to open in a spreadsheet."""

import codecs
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_DIGITS = 12
# Excel may take any text with a digit for a number or a date: 01, 2E3, 2024-06, 1-2 or juin 2024.
_CONVERTIBLE = re.compile(r"\d|^\s*(vrai|faux|true|false)\s*$", re.IGNORECASE)
_LONGEST_IN_FORMULA = 255


def to_csv(table: pd.DataFrame) -> bytes:
    """Return a table as UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = {}
    quoted = False
    for name, values in table.items():
        if pd.api.types.is_float_dtype(values):
            values = _rounded(values.to_numpy(float))
        elif not pd.api.types.is_numeric_dtype(values):
            places, texts = pd.factorize(values)
            quoted |= any(re.search(r'[,"\r\n]', text) for text in texts)
            safe = [f"'{text}" if text.startswith(_FORMULA) else text or None for text in texts]
            values = np.array([*safe, None], object)[places]
        columns[name] = pa.array(values, from_pandas=True)
    # Arrow writes many times faster than pandas, but quotes either all text or none.
    options = pyarrow.csv.WriteOptions(quoting_style="needed" if quoted else "none", quoting_header="none")
    written = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns), written, options)
    return written.getvalue()


def to_french_csv(table: pd.DataFrame) -> bytes:
    """Return a table as French Excel reads one: with semicolons, decimal commas and a byte order mark."""
    columns = []
    for _, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            numbers = pa.array(_rounded(values.to_numpy(float, na_value=np.nan)), from_pandas=True)
            column = pc.replace_substring(numbers.cast(pa.large_string()), ".", ",")
        else:
            places, texts = pd.factorize(values)
            cells = pa.array(list(map(_text_cell, texts)), pa.large_string())
            column = cells.take(pa.array(places, mask=places < 0))
        columns.append(column)
    semicolon = pa.scalar(";", pa.large_string())
    lines = pc.binary_join_element_wise(*columns, semicolon, null_handling="replace").cast(pa.large_binary())
    header = ";".join(map(_field, table.columns)).encode()
    return b"\r\n".join([codecs.BOM_UTF8 + header, *lines.to_pylist(), b""])


def _text_cell(text: str) -> str:
    """Return a text so that Excel neither runs it nor converts it. Quotation marks alone prevent neither."""
    if text.startswith(_FORMULA):
        text = f"'{text}"
    elif _CONVERTIBLE.search(text) and len(text) <= _LONGEST_IN_FORMULA and not re.search(r'[;"\r\n]', text):
        return f'="{text}"'
    return _field(text)


def _field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[;"\r\n]', text) else text


def _rounded(values: np.ndarray) -> np.ndarray:
    """Drop the last digits, which hold only the noise of arithmetic."""
    with np.errstate(divide="ignore"):
        scale = 10.0 ** np.nan_to_num(_DIGITS - np.ceil(np.log10(np.abs(values)))).clip(0, 22)
    return np.round(values * scale) / scale + 0.0
