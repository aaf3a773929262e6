"""The alerts' points on their way to an observer and back."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use.alert_draws import draw_alerts, draws_since
from eo_stats.earth.tiles.placed_sampling import PlacedSampling
from eo_stats.pipeline.samples.sampling import ALERTS_SINCE, EARLIER_CLASS, OBSERVED_ON, require_labels
from eo_stats.pipeline.samples.versions import Sample, labelled_before

_CLASS = "ref_class"


def baseline(workspace: Workspace, product: str, panel: Sample, period: Month) -> Month | None:
    """Return the last month before a period in which the panel was labelled, by people or by a reference layer."""
    references = [month for month in workspace.product(product).labelled_periods if month < period]
    return max(filter(None, [labelled_before(workspace, product, panel, period), *references]), default=None)


def classes_at(draw: Sample, month: Month) -> pd.Series:
    """Return the class of each of a draw's points in a month; NaN where it has none."""
    return draw.labels(month).reindex(index=draw.units.index, columns=[_CLASS])[_CLASS].astype(object)


def to_label(workspace: Workspace, product: str, panel: Sample, period: Month) -> list[tuple[Sample, pd.Index]]:
    """Return the points that await a label for a month: its own, and all since the last round if the panel is due."""
    since = baseline(workspace, product, panel, period)
    draws = draws_since(workspace.store, panel.number, since) if since else []
    is_round = period in panel.periods() or period in workspace.product(product).labelled_periods
    due = [
        own for own in draws if own.record["period"] == str(period) or (is_round and own.record["period"] < str(period))
    ]
    waiting = [(own, own.units.index.difference(list(own.annotations_by_unit(period)), sort=False)) for own in due]
    return [(own, names) for own, names in waiting if len(names)]


def export_alerts(
    workspace: Workspace, sampling: PlacedSampling, panel: Sample, period: Month | None, out: Path
) -> int:
    """Draw a month's alerts, write the points that await a label, and return their number."""
    plan, map_key = sampling.published(workspace, period)
    since = baseline(workspace, sampling.product, panel, plan.period)
    if since is None:
        raise InputError(
            f"Alerts are changes since a labelling. Label sample {panel.number} for a month before {plan.period}."
        )
    if drawn := draw_alerts(plan, map_key, panel, since):
        assert drawn.strata is not None
        areas = ", ".join(f"{row.area_ha:,.1f} ha {row.stratum.split()[1]}" for row in drawn.strata.itertuples())
        progress.done(f"New alerts of {plan.period}, for change since {since}: {areas}.")
    waiting = to_label(workspace, sampling.product, panel, plan.period)
    if not waiting:
        raise InputError(f"No alert of {plan.period} awaits a label. Run that month to publish those that have one.")
    units = pd.concat([draw.units.loc[names].assign(earlier=classes_at(draw, since)) for draw, names in waiting])
    table = sampling.export_table(workspace, panel, units).drop(columns=[OBSERVED_ON, "use"], errors="ignore")
    table.insert(table.columns.get_loc(_CLASS), ALERTS_SINCE, str(since))
    table.insert(table.columns.get_loc(_CLASS), EARLIER_CLASS, units["earlier"].astype("string").array)
    sampling.write(workspace, panel, units, table, out)
    return len(units)


def import_alerts(workspace: Workspace, sampling: PlacedSampling, panel: Sample, period: Month, table: Table) -> int:
    """Record the two classes of each point in a file of alerts, and return how many points have been read."""
    since = baseline(workspace, sampling.product, panel, period)
    draws = draws_since(workspace.store, panel.number, since) if since else []
    draws = [draw for draw in draws if draw.record["period"] <= str(period)]
    if since is None or not draws:
        raise InputError(f"{table.name} holds alerts, but sample {panel.number} has none for {period}. Check --period.")
    classes = sampling.code_lists(workspace)[_CLASS]
    table.require(EARLIER_CLASS)
    with table.checking():
        table.unique(sampling.id_column)
        known = {name: name for draw in draws for name in draw.units.index}
        names = table.choices(sampling.id_column, known, f"among the alerts from {since} to {period}")
        labels = pd.DataFrame(
            {
                column: table.choices(column, classes.spellings, f"a class of {classes.name}", optional=True)
                for column in (_CLASS, EARLIER_CLASS)
            }
        )
        require_labels(table, labels)
        table.reject(
            labels[_CLASS].notna() & (table.cells[EARLIER_CLASS] == ""),
            lambda _: f"'{EARLIER_CLASS}' is empty. Give the class in {since}, or ? if you cannot tell.",
        )
        for draw in draws:
            sampling.require_same_units(table, draw, names.where(names.isin(draw.units.index)))
    read = table.cells[_CLASS] != ""
    _record(draws, labels[read].set_axis(names[read]), since, period)
    return int(read.sum())


def _record(draws: Sequence[Sample], labels: pd.DataFrame, since: Month, period: Month) -> None:
    """Store labels under one author, so that a later file corrects an earlier one, and `?` counts as read."""
    for draw in draws:
        own = labels[labels.index.isin(draw.units.index)]
        for month, column in ((since, EARLIER_CLASS), (period, _CLASS)) if len(own) else ():
            classes = {name: {_CLASS: code} if pd.notna(code) else {} for name, code in own[column].items()}
            draw.add_annotation(month, "file", classes)
