"""Writing tables as CSV that is safe to open in a spreadsheet."""

import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_DIGITS = 12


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


def _rounded(values: np.ndarray) -> np.ndarray:
    """Drop the last digits, which hold only the noise of arithmetic."""
    with np.errstate(divide="ignore"):
        scale = 10.0 ** np.nan_to_num(_DIGITS - np.ceil(np.log10(np.abs(values)))).clip(0, 22)
    return np.round(values * scale) / scale + 0.0
