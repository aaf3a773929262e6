"""A vintage's main figures, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from eo_stats.estimation.table import TERRITORY, TOTAL
from eo_stats.publication.html import as_records
from eo_stats.publication.indicator_names import FLAGS
from eo_stats.publication.numbers import plain_number
from eo_stats.publication.quoting import INTERVAL, QUOTE
from eo_stats.publication.wording import name_in

HEADER = ("", "Map count", "Estimate", "95 % interval", "Quality")
_MOST_ROWS = 50


def summary(table: pd.DataFrame, indicators: Sequence[str]) -> list[list[str]]:
    """Return the lines under `HEADER`: the whole territory's figures for some indicators, but for absent classes."""
    rows = table[(table["level"] == TERRITORY) & table["indicator"].isin(indicators)]
    rows = rows[(rows["value"] > 0) | (rows["map_count"] > 0) | (rows["category"] == TOTAL)]
    return summary_lines(rows.head(_MOST_ROWS))


def summary_lines(rows: pd.DataFrame) -> list[list[str]]:
    """Return a line under `HEADER` for each of some rows."""
    return [_line(row) for row in as_records(rows)]


def _line(row: Mapping[str, Any]) -> list[str]:
    unit = row["unit"]
    count, value, low, high = (
        "" if pd.isna(row[column]) else plain_number(row[column], unit, scale=0)
        for column in ("map_count", "value", "ci_low", "ci_high")
    )
    name = row["label_en"] if unit == "trees" else f"{row['label_en']} ({unit})"
    flag = name_in(row["quality"], FLAGS, "en")
    if row["method"] == "map count":
        return [name, value, "", "", flag]
    return [name, count, "interval only" if row[QUOTE] == INTERVAL else value, low and f"{low} to {high}", flag]
