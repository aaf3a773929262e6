"""The apparent changes of a panel, as a file that another reader labels at both dates."""

import pandas as pd

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.readings import MOST_READINGS, awaits_confirmation
from eo_stats.pipeline.samples.sampling import EARLIER_CLASS, Sampling
from eo_stats.pipeline.samples.versions import Sample

#: The columns that mark such a file: the two months, and whether a row is the unit's second or third reading.
EARLIER_PERIOD = "earlier_period"
PERIOD = "period"
READING = "reading"


def unconfirmed(sample: Sample, period: Month, earlier: Month, column: str) -> list[str]:
    """Return the units whose change between two months awaits another reading."""
    before = sample.annotations_by_unit(earlier)
    now = sample.annotations_by_unit(period)
    return [name for name, readings in now.items() if awaits_confirmation(readings, before.get(name, {}), column)]


def to_read_again(workspace: Workspace, sampling: Sampling, sample: Sample, period: Month | None) -> pd.DataFrame:
    """Return a row for each unconfirmed change, with the columns that mark the file. Neither label is shown."""
    if not sampling.is_panel:
        raise InputError(f"Change is not measured on the sample of {sampling.product}. Leave out --changes.")
    period = period or max(sample.periods(), default=None)
    earlier = sampling.earlier_month(workspace, sample, period)
    if period is None or earlier is None:
        raise InputError(
            f"Sample {sample.number} needs labels for two months to show a change. Import them, or check --period."
        )
    names = unconfirmed(sample, period, earlier, sampling.label_column)
    if not names:
        raise InputError(f"No change between {earlier} and {period} awaits a reading. Run {period} to publish them.")
    readings = sample.annotations_by_unit(period)
    numbers = pd.Series({name: len(readings[name]) + 1 for name in sample.units.index.intersection(names)})
    columns = {READING: numbers, EARLIER_PERIOD: str(earlier), PERIOD: str(period)}
    return pd.DataFrame(columns).assign(**{EARLIER_CLASS: pd.Series(dtype="string")})


def is_second_reading(table: Table) -> bool:
    """Tell whether a file came from `to_read_again`."""
    return table.has(READING) and table.has(EARLIER_PERIOD)


def parse_readings(
    workspace: Workspace, sampling: Sampling, table: Table, sample: Sample, period: Month, later: pd.Series
) -> pd.DataFrame:
    """Return the `reading`, and the class `before` and `after`, of each row that was read. Faults go on the table."""
    table.require(PERIOD, EARLIER_CLASS)
    earlier = sampling.earlier_month(workspace, sample, period)
    for column, month in ((PERIOD, period), (EARLIER_PERIOD, earlier)):
        stated = table.months(column)
        table.reject(
            stated != str(month),
            lambda row, column=column, stated=stated: (  # type: ignore[misc]
                f"its {column} is {stated[row]}, but the labels of {period} follow those of {earlier or 'no month'}. "
                "Check --period, or export the changes again."
            ),
        )
    classes = sampling.code_lists(workspace)[sampling.label_column]
    before = table.choices(EARLIER_CLASS, classes.spellings, f"a class of {classes.name}", optional=True)
    reading = table.numbers(READING, whole=True)
    table.reject(~reading.between(2, MOST_READINGS), lambda _: f"'{READING}' must be 2 or 3, as it was exported.")
    blank = [table.cells[column] == "" for column in (EARLIER_CLASS, sampling.label_column)]
    table.reject(blank[0] != blank[1], lambda _: "it has a class at one date only. Give both, or ? if you cannot tell.")
    return pd.DataFrame({READING: reading, "before": before, "after": later})[~blank[0]]


def record_readings(
    workspace: Workspace, sampling: Sampling, sample: Sample, period: Month, readings: pd.DataFrame
) -> None:
    """Store what `parse_readings` gave, indexed by unit, beside the first reading of each month."""
    earlier = sampling.earlier_month(workspace, sample, period)
    assert earlier is not None
    column = sampling.label_column
    for number, rows in readings.groupby(READING):
        # The later month comes last, since it is what confirms a change.
        for month, classes in ((earlier, rows["before"]), (period, rows["after"])):
            labels = {name: {column: code} if pd.notna(code) else {} for name, code in classes.items()}
            sample.add_annotation(month, f"reading {number:g}", labels)
