"""Several readings of one unit: which label counts, and when another reading is needed."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from eo_stats.core.text import code_key

#: A unit's label: the value of each of its columns. It is empty if its author could not tell.
Label = dict[str, Any]
#: A unit's label by each of its readers, in the order in which they first read it.
Readings = Mapping[str, Label]
#: No unit is read more often than this: the third reading settles it.
MOST_READINGS = 3


def decided(readings: Readings) -> Label:
    """Return the label that counts: in each column the commonest value, and of two that differ the first.

    Three readers who give three classes cannot tell. To take one of them would add false change.
    """
    label = {}
    for column in dict.fromkeys(column for values in readings.values() for column in values):
        given = [values[column] for values in readings.values() if column in values]
        value, votes = Counter(given).most_common(1)[0]
        if votes > 1 or len(given) < MOST_READINGS or not isinstance(value, str):
            label[column] = value
    return label


def _classes(readings: Readings, column: str) -> list[str]:
    return [code_key(values[column]) for values in readings.values() if column in values]


def is_disputed(readings: Readings, column: str) -> bool:
    """Tell whether two readers give different classes, and no third has read the unit."""
    return len(readings) < MOST_READINGS and len(set(_classes(readings, column))) > 1


def awaits_confirmation(now: Readings, earlier: Readings, column: str) -> bool:
    """Tell whether a unit seems to have changed class between two dates, and another reading must say if it has.

    One wrong label at either date looks like a change, and wrong labels are far commoner than change. It counts once
    two readers agree on the later class and none disputes the earlier one, or once a third has read the unit.
    """
    if len(now) >= MOST_READINGS:
        return False
    before = decided(earlier).get(column)
    after = decided(now).get(column)
    if before is None or after is None or code_key(before) == code_key(after):
        return False
    return _classes(now, column).count(code_key(after)) < 2 or is_disputed(earlier, column)
