"""The indicator table for readers of French, who open it in a spreadsheet."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from eo_stats.core.languages import Names, pick
from eo_stats.estimation.table import REFERENCE_MONTH
from eo_stats.publication.draft import Draft
from eo_stats.publication.indicator_names import COLUMN_NAMES, DATA, FLAGS, QUOTES, STORED_UNITS, SUPPRESSIONS
from eo_stats.publication.masking import SUPPRESSION
from eo_stats.publication.quoting import QUOTE, quoted
from eo_stats.publication.wording import level_name, method_name, name_in, zone_names

_COLUMNS = [
    *("level", "territory", "territory_name", "period", "since", "indicator", "category", "label_fr", "unit"),
    *("value", "se", "ci_low", "ci_high", "cv", "n", "n_category", "map_count", "quality", QUOTE, "method", "data"),
]


def french_table(draft: Draft) -> pd.DataFrame:
    """Return a draft's figures under French headings, with French names for codes, and only what may be quoted."""
    table = quoted(draft.table)[[*_COLUMNS, *draft.table.columns.intersection([REFERENCE_MONTH, SUPPRESSION])]]
    coded: dict[str, dict[str, Names]] = {
        "indicator": dict(draft.subject.indicators),
        "unit": STORED_UNITS,
        "quality": FLAGS,
        QUOTE: QUOTES,
        "data": DATA,
        SUPPRESSION: SUPPRESSIONS,
    }
    namers: dict[str, Callable[..., str]] = {"level": level_name, "method": method_name}
    namers |= {column: partial(name_in, names=names) for column, names in coded.items() if column in table}
    namers["territory_name"] = lambda name, language: pick(zone_names(name), language)
    for column, name in namers.items():
        table[column] = table[column].map({code: name(code, language="fr") for code in table[column].unique()})
    return table.rename(columns=lambda column: pick(COLUMN_NAMES[column], "fr"))
