"""Filling in the reports' templates."""

import base64

import jinja2
import pandas as pd

from eo_stats.publication.indicator_names import too_uncertain
from eo_stats.publication.numbers import number

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("eo_stats", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = number
_templates.filters["png"] = lambda data: "data:image/png;base64," + base64.b64encode(data).decode()
_templates.tests["known"] = pd.notna
_templates.tests["too_uncertain"] = too_uncertain


def render(template: str, **values: object) -> str:
    """Return a page, given its template's path in the package."""
    return _templates.get_template(template).render(values)
