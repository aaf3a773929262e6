"""Samples on their way to the field and back, for `eo-stats sample`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError
from eo_stats.core.local_files import replacing
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.sampling import ALERTS_SINCE, EARLIER_CLASS, OBSERVED_ON, Sampling, require_labels
from eo_stats.pipeline.samples.second_readings import is_second_reading, parse_readings, record_readings, to_read_again
from eo_stats.pipeline.samples.versions import Sample, sample_of, tell_replaced


def export_sample(
    workspace: Workspace,
    sampling: Sampling,
    sample: Sample,
    out: Path,
    period: Month | None,
    *,
    changes: bool = False,
    alerts: bool = False,
) -> int:
    """Write the units to observe, with empty columns for their labels, and return their number.

    The stratum is left out: it tells what the map says, and would bias the observer. A panel's units come with
    their earlier class, so that only true change is recorded. With `changes`, the file is for a second reading instead;
    with `alerts`, it has units drawn where the map has changed.
    """
    if out.suffix.lower() not in sampling.suffixes:
        raise InputError(f"{out} must end in {', '.join(sampling.suffixes[:-1])} or {sampling.suffixes[-1]}.")
    if out.exists():
        raise InputError(f"{out} already exists, and may hold labels. Choose another name.")
    if changes and alerts:
        raise InputError("--changes and --alerts are two files. Export one at a time.")
    if alerts:
        with replacing(out) as draft:
            return sampling.export_alerts(workspace, sample, period, draft)
    units = sample.due(period) if period else sample.units
    added = (to_read_again if changes else _earlier_classes)(workspace, sampling, sample, period)
    units = sample.units.loc[added.index] if changes else units
    table = sampling.export_table(workspace, sample, units)
    for name, values in added.reindex(units.index).items():
        table.insert(table.columns.get_loc(sampling.label_column), name, values.array)
    with replacing(out) as draft:
        sampling.write(
            workspace, sample, units, table.drop(columns=[OBSERVED_ON, "use"] * changes, errors="ignore"), draft
        )
    return len(units)


def _earlier_classes(workspace: Workspace, sampling: Sampling, sample: Sample, period: Month | None) -> pd.DataFrame:
    """Return the column of each unit's class before a period, if the sample is a panel that has been labelled."""
    earlier = sampling.earlier_month(workspace, sample, period)
    if earlier is None:
        return pd.DataFrame()
    return sample.labels(earlier).reindex(columns=[sampling.label_column]).set_axis([EARLIER_CLASS], axis=1)


def _read_labelled(sampling: Sampling, path: Path, class_column: str | None, others: Sequence[Sampling]) -> Table:
    """Read the file of a drawn sample. If it is that of another product, say so."""
    try:
        return sampling.read(path, class_column)
    except InputError as error:
        for other in others:
            with suppress(InputError):
                other.read(path, class_column)
                break
        else:
            raise error from None
    name = other.product.replace("_", "-")
    raise InputError(f"{path} is a sample for {name}. Use `eo-stats sample import {name}`.")


def import_labels(
    workspace: Workspace,
    sampling: Sampling,
    path: Path,
    period: Month,
    number: int | None,
    class_column: str | None = None,
    others: Sequence[Sampling] = (),
) -> tuple[Sample, int | None]:
    """Record a month's labels for a drawn sample, and return the sample and how many of its units have one.

    A file of alerts labels none of its own units, and gives no count.

    Args:
        workspace: Where the sample is.
        sampling: Its product's.
        path: The labelled file.
        period: The month that the labels describe.
        number: The sample's version; by default, the one that the file names.
        class_column: The column of labels, if it was renamed.
        others: Those of other products, for which the file may have been meant.
    """
    table = _read_labelled(sampling, path, class_column, others)
    if table.has(ALERTS_SINCE):
        sample = sample_of(workspace, sampling.product, number)
        recorded = sampling.import_alerts(workspace, sample, period, table)
        progress.done(f"Points of the alerts that are recorded: {recorded:,}.")
        return sample, None
    with table.checking():
        table.unique(sampling.id_column)
        versions = table.numbers("sample", whole=True).dropna() if table.has("sample") else pd.Series(dtype=float)
        if number is None and len(versions):
            number = int(versions.mode()[0])
        sample = sample_of(workspace, sampling.product, number)
        table.reject(
            versions != sample.number, lambda row: f"it belongs to sample {versions[row]:g}, not {sample.number}."
        )
        names = table.choices(
            sampling.id_column, {name: name for name in sample.units.index}, f"in sample {sample.number}"
        )
        labels = sampling.parse_labels(workspace, table)
        require_labels(table, labels)
        again = is_second_reading(table) and sampling.is_panel
        readings = parse_readings(workspace, sampling, table, sample, period, labels.iloc[:, 0]) if again else None
        sampling.require_same_units(table, sample, names)
        table.reject(
            names.notna() & ~names.isin(sample.due(period).index) & labels.notna().any(axis=1),
            lambda row: f"{names[row]} belongs to another year's wave than {period.year}. Check --period.",
        )
    if readings is None:
        tell_replaced(sample, period, labels.set_axis(names))
        sample.add_labels(period, labels.set_axis(names), path.name)
    else:
        record_readings(workspace, sampling, sample, period, readings.set_axis(names[readings.index]))
    return sample, int(sample.labels(period).reindex(columns=[sampling.label_column]).notna().to_numpy().sum())
