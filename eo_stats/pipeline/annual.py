"""The annual table: the figures of a year's reference month, with the change over the year."""

import time
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month, Year
from eo_stats.core.records import fingerprint
from eo_stats.core.store import Output
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import REFERENCE_MONTH, SUPPRESSED
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.samples.versions import Samples, labelled_months
from eo_stats.publication.causes import causes_since
from eo_stats.publication.publisher import Publisher, Submission
from eo_stats.publication.records import VintageDetails
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintage, Vintages

# Its `since` is the first of three years, and not the start of a change.
_AVERAGE = "three-year average"


def month_to_run(workspace: Workspace, product: Product, year: Year) -> Month | None:
    """Return the month that must be run before a year can be published from all its labels, if there is one."""
    vintages = Vintages(workspace.store, product.key)
    labelled = [month for month in labelled_months(workspace, product.key) if month.year == year.year]
    if labelled:
        vintage = vintages.current(labelled[-1])
        records = Samples(workspace.store, product.key).records(labelled[-1])
        if vintage is None or vintage.lineage["sample"] is None or _newer(records, vintage):
            return labelled[-1]
    if not any(month.year == year.year for month in vintages.periods()):
        return Month(year.year, 12)
    reference = reference_vintage(workspace, product, year)
    return reference.period if reference.due and reference.protected else None


def _newer(records: dict[str, int], vintage: Vintage) -> bool:
    """Tell whether labels have been recorded since a vintage was made."""
    used = vintage.record.get("label_records", records)
    return any(last > used.get(number, 0) for number, last in records.items())


def reference_vintage(workspace: Workspace, product: Product, year: Year) -> Vintage:
    """Return the current vintage of the month whose figures stand for a year.

    That is its last labelled month. A year of nowcasts takes the one nearest in season to their labelled month, so
    that years stay twelve months apart. Any other year takes its last month.
    """
    vintages = Vintages(workspace.store, product.key)
    months = [vintages.get(month) for month in reversed(vintages.periods()) if month.year == year.year]
    if not months:
        raise InputError(f"No month of {year} is published for {product.name}. Give `eo-stats run --period {year}`.")

    def distance(vintage: Vintage) -> int:
        if vintage.lineage["sample"]:
            return -1
        anchor = vintage.lineage.get("anchor")
        return abs(Month.parse(anchor["period"]).month - vintage.period.month) if anchor else 12

    return min(months, key=distance)


def years_due(workspace: Workspace, product: Product, month: Month, *, scheduled: bool) -> list[Year]:
    """Return the years to publish after a month: its own if that has a table, and for the schedule the last ended."""
    vintages = Vintages(workspace.store, product.key)
    due = {Year(month.year)}.intersection(vintages.years())
    ended = month.shifted(1).year - 1
    if scheduled and any(own.year == ended for own in vintages.periods()):
        due.add(Year(ended))
    return sorted(due)


def publish_year(
    workspace: Workspace,
    product: Product,
    year: Year,
    record: VintageDetails,
    confirm: Callable[[], None] = lambda: None,
) -> Vintage:
    """Publish a year's table, unless its current vintage has the same figures, and return the current vintage.

    Args:
        workspace: Where its months are published.
        product: Whose table it is.
        year: One that has ended.
        record: The run's name and the reason, if there are any.
        confirm: Raises if the run has been cancelled.
    """
    planned = time.time()
    source = reference_vintage(workspace, product, year.require_ended())
    if source.due and source.protected:
        raise InputError(f"{source.period} was published without disclosure control. Give `eo-stats withdraw` first.")
    table, since = _with_the_years_change(workspace, product, source)
    table = table.assign(period=str(year), **{REFERENCE_MONTH: str(source.period)})
    lineage = source.full_lineage()
    lineage["since"] = since
    lineage["reference"] = {"period": str(source.period), "vintage": source.number, "folder": source.key}
    layers = source.record.get("layers", {})
    content_hash = fingerprint([source.name, table.round(6).to_csv()])

    def causes(previous: Vintage) -> pd.DataFrame | None:
        same_month = previous.period == source.period and previous.lineage["since"] == source.lineage["since"]
        return causes_since(source, previous.lineage["reference"]["vintage"]) if same_month else None

    submission = Submission(content_hash, planned, record | {"layers": layers}, confirm, causes)
    publisher = Publisher(workspace.store, product.presentation)
    vintages = Vintages(workspace.store, product.key)
    if (current := vintages.current(year)) and (reason := publisher.reason_to_keep(current, submission)):
        progress.done(f"{reason}: vintage {current.number} of {year} stands.")
        return current
    progress.doing(f"Publishing {year}")
    results: Results = {"lineage": lineage, "substance": content_hash, "layers": layers}
    draft = product.draft(product.run_class.load(workspace, lineage["plan"]), table, Output(source.key, results))
    # The rows keep the month's suppression, which has passed the audit.
    vintage = publisher.publish(replace(draft, reason=record.get("reason")), submission)
    vintage = _as_hidden_as(vintages.get(source.period, source.number), vintage, product)
    progress.done(f"Published vintage {vintage.number} of {year}, as at {source.period}.")
    return vintage


def _as_hidden_as(source: Vintage, vintage: Vintage, product: Product) -> Vintage:
    """Withdraw from a year what another run has withdrawn from its month meanwhile."""
    if source.key == vintage.lineage["reference"]["folder"] or not source.protected:
        return vintage
    hidden = source.table()["quality"] == SUPPRESSED
    return Reissues(vintage.store, product.presentation).hide(vintage, hidden)


def _with_the_years_change(workspace: Workspace, product: Product, source: Vintage) -> tuple[pd.DataFrame, str | None]:
    """Return a month's table, and the start of its change: the last labelling of an earlier year, if there is one."""
    table = source.table(confidential=True)
    since = source.lineage["since"]
    if since is None or Month.parse(since).year < source.period.year:
        return table, since
    with progress.without_findings():
        whole_year = product.changes_since(source, workspace, Month(source.period.year - 1, 12))
    if whole_year is None or (changes := whole_year[_is_change(whole_year)]).empty:
        return table, since
    return pd.concat([table[~_is_change(table)], changes], ignore_index=True), changes["since"].iloc[0]


def _is_change(table: pd.DataFrame) -> pd.Series:
    return (table["since"] != "") & (table["method"] != _AVERAGE)
