"""Filling in the templates of reports and pages, in one language."""

import base64
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from jinja2.runtime import Context

from eo_stats.core.languages import LANGUAGES, both, file_in, pick
from eo_stats.publication import dates, numbers, wording
from eo_stats.publication.indicator_names import FLAGS
from eo_stats.publication.quoting import quoted

_FILTERS: dict[str, Callable[..., str]] = {
    "day": dates.day_name,
    "edition": file_in,
    "figure": wording.figure,
    "flag": lambda quality, language: wording.name_in(quality, FLAGS, language),
    "formatted": numbers.formatted,
    "label": wording.label,
    "level": wording.level_name,
    "method": wording.method_name,
    "name_in": wording.name_in,
    "number": numbers.number,
    "period": dates.period_name,
    "pick": pick,
    "span": wording.span,
    "statement": wording.statement,
    "unit": wording.unit_name,
}


def _in_page_language(write: Callable[..., str]) -> Callable[..., str]:
    @jinja2.pass_context
    def written(context: Context, /, *arguments: Any, **named: Any) -> str:
        return write(*arguments, **{"language": context["language"], **named})

    return written


def _say(english: str, french: str, /, *, language: str, **values: object) -> str:
    return pick(both(english, french, **values), language)


def environment(loader: jinja2.BaseLoader, undefined: type[jinja2.Undefined]) -> jinja2.Environment:
    """Return templates whose `say(english, french)` and whose filters follow the variable `language`."""
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=undefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {name: _in_page_language(write) for name, write in _FILTERS.items()}
    templates.filters["png"] = lambda data: "data:image/png;base64," + base64.b64encode(data).decode()
    templates.tests["known"] = pd.notna
    templates.globals["say"] = _in_page_language(_say)
    templates.globals |= {"withheld": wording.WITHHELD, "withheld_means": wording.WITHHELD_MEANS}
    return templates


_templates = environment(jinja2.PackageLoader("eo_stats", ""), jinja2.StrictUndefined)


def write_pages(template: str, values: Mapping[str, object], english: Path) -> None:
    """Write a page in each language, given its template's path in the package and the English one's file."""
    for language in LANGUAGES:
        page = _templates.get_template(template).render(values, language=language, page_name=english.name)
        english.with_name(file_in(english.name, language)).write_text(page, encoding="utf-8")


def plain_records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows for a template, with NaN for what is missing."""
    return [
        {key: math.nan if value is pd.NA else value for key, value in row.items()}
        for row in rows.astype(object).to_dict("records")
    ]


def as_records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return rows of an indicator table for a template, which so never holds a value that may not be quoted."""
    return plain_records(quoted(rows))
