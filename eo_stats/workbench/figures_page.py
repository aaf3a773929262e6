"""The pages of published figures, and of where each comes from."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from fastapi import APIRouter, Response

from eo_stats.core.periods import Month
from eo_stats.core.store import Store
from eo_stats.estimation.table import TERRITORY
from eo_stats.pipeline.product import product_named
from eo_stats.publication.charts import series_chart
from eo_stats.publication.explanation import select
from eo_stats.publication.html import as_records, plain_records
from eo_stats.publication.public_lineage import public_lineage
from eo_stats.publication.revisions import quoted_revisions, revisions
from eo_stats.publication.vintages import Vintage, Vintages, joined
from eo_stats.workbench.permissions import CurrentUser, SignedIn
from eo_stats.workbench.rendering import page

router = APIRouter()
_MOST_ROWS = 12


@dataclass(frozen=True)
class _Issue:
    """A vintage as a key of the caches. Its public folder's name changes whenever a figure is withdrawn."""

    store: Store
    key: str
    confidential: bool
    vintage: Vintage = field(compare=False)

    @classmethod
    def of(cls, current_user: CurrentUser, vintage: Vintage) -> _Issue:
        return cls(vintage.store, vintage.key, current_user.confidential, vintage)


@lru_cache(maxsize=32)
def _table(issue: _Issue, level: str) -> pd.DataFrame:
    return issue.vintage.table(confidential=issue.confidential, level=level)


def table_of(current_user: CurrentUser, vintage: Vintage, level: str) -> pd.DataFrame:
    """Return one level of a vintage's table, as far as a user may see it."""
    return _table(_Issue.of(current_user, vintage), level)


@lru_cache(maxsize=128)
def _figure(issue: _Issue, level: str, indicator: str, category: str) -> pd.DataFrame:
    """Return one figure of every zone, with only what a curve needs: a series holds one of these for each month."""
    rows = issue.vintage.table(confidential=issue.confidential, level=level, indicator=indicator, category=category)
    return rows[["territory", "period", "unit", "value", "se", "cv", "ci_low", "ci_high", "quality", "method"]]


def _choice(asked: str | None, among: Any, default: str | None = None) -> str:
    return asked if asked in list(among) else default or next(iter(among))  # type: ignore[return-value]


@router.get("/")
def results(
    current_user: SignedIn,
    product: str | None = None,
    period: str | None = None,
    vintage: str | None = None,
    level: str | None = None,
    indicator: str | None = None,
    category: str | None = None,
) -> Response:
    """Show a vintage. A choice that no longer fits the others falls back to its default."""
    store = current_user.workspace.store
    mapped = [name for name in current_user.products if product_named(name).presentation.has_map]
    published = {name: months for name in mapped if (months := Vintages(store, name).periods())}
    if not published:
        return page(current_user, "results", shown=None)
    product = _choice(product, published)
    periods = [str(month) for month in reversed(published[product])]
    vintages = Vintages(store, product)
    period = _choice(period, periods)
    history = [vintages.get(Month.parse(period), number) for number in reversed(vintages.numbers(period))]
    shown = next((own for own in history if str(own.number) == vintage), history[0])
    if not current_user.may_open(shown):
        return page(current_user, "results", shown=None, published=published, due=True)
    levels = shown.record.get("levels") or list(shown.table()["level"].unique())
    level = _choice(level, levels, levels[min(1, len(levels) - 1)])
    whole = table_of(current_user, shown, TERRITORY)
    own = table_of(current_user, shown, level)
    indicators = own["indicator"].unique()
    indicator = _choice(indicator, indicators)
    largest = whole[whole["indicator"] == indicator].set_index("category")["value"]
    categories = own[own["indicator"] == indicator].drop_duplicates("category").set_index("category")
    category = _choice(category, categories.index, largest.reindex(categories.index).fillna(-1).idxmax())
    before = history[history.index(shown) + 1 :][:1]
    moved = whole[:0]
    if before and current_user.may_open(before[0]):
        earlier = table_of(current_user, before[0], TERRITORY)
        moved = quoted_revisions(revisions(earlier, whole, not current_user.may_see_places(product)))
    chosen = {
        "product": product,
        "period": period,
        "vintage": shown.number,
        "level": level,
        "indicator": indicator,
        "category": category,
    }
    presentation = product_named(product).presentation
    return page(
        current_user,
        "results",
        presentation=presentation,
        shown=shown,
        chosen=chosen,
        published=published,
        periods=periods,
        history=history,
        levels=levels,
        indicators={name: presentation.subject.indicators[name] for name in indicators},
        categories=categories[["label_en", "label_fr"]],
        moved=plain_records(moved[moved["indicator"] == indicator].head(2 * _MOST_ROWS)),
    )


@router.get("/zone")
def zone(
    current_user: SignedIn,
    product: str,
    period: str,
    vintage: int,
    level: str,
    indicator: str,
    category: str,
    code: str = "",
) -> Response:
    """Return the panel of one zone: its figures, their series, and its largest flows."""
    shown = current_user.vintage(product, period, vintage)
    level = level if code else TERRITORY
    table = table_of(current_user, shown, level)
    own = table[table["territory"] == code] if code else table
    rows = own[(own["indicator"] == indicator) & ((own["value"] != 0) | (own["category"] == category))]
    flows = own[(own["indicator"] == "flow") & (own["value"] > 0)]
    flows = flows[np.array([len(set(pair.split(">"))) > 1 for pair in flows["category"]], bool)]
    months = []
    for past in filter(current_user.may_open, Vintages(shown.store, product).each_month()):
        zones = _figure(_Issue.of(current_user, past), level, indicator, category)
        months.append((zones[zones["territory"] == code] if code else zones, past.number, past.lineage))
    return page(
        current_user,
        "zone",
        shown=shown,
        zone=next(iter(as_records(own[:1])), {}),
        rows=as_records(rows),
        category=category,
        curve=series_chart(joined(months)) if months else None,
        flows=as_records(flows.nlargest(_MOST_ROWS // 2, "value")) if indicator != "flow" else [],
    )


@router.get("/lineage")
def lineage(
    current_user: SignedIn,
    product: str,
    period: str,
    vintage: int,
    level: str,
    code: str,
    indicator: str,
    category: str,
) -> Response:
    """Trace one figure."""
    shown = current_user.vintage(product, period, vintage)
    (row,) = as_records(select(table_of(current_user, shown, level), code, indicator, category)[:1])
    traced = shown.full_lineage() if current_user.confidential else public_lineage(shown.lineage)
    names = product_named(product).presentation.subject.indicators[row["indicator"]]
    return page(current_user, "lineage", shown=shown, lineage=traced, row=row, names=names)
