"""Labelling a sample unit by unit, by several people: whose turn it is, what is saved, and how far they are."""

import threading
import time
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from eo_stats.core.errors import DesignError, InputError
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.agreement import agreement_of, answers
from eo_stats.pipeline.samples.readings import Label, Readings, awaits_confirmation, is_disputed
from eo_stats.pipeline.samples.sampling import Sampling
from eo_stats.pipeline.samples.versions import Sample

# A unit shown to one person is kept from the others for this many seconds.
_LEASE = 600
_leases: dict[tuple[str, str, str], tuple[str, float]] = {}
_turn = threading.Lock()


@dataclass(frozen=True)
class Labelling:
    """One month of a sample, as one person sees it."""

    workspace: Workspace
    sampling: Sampling
    sample: Sample
    period: Month
    author: str

    @property
    def product(self) -> str:
        """The product's key."""
        return self.sampling.product

    @property
    def column(self) -> str:
        """The label that a unit needs."""
        return self.sampling.label_column

    @cached_property
    def nomenclature(self) -> Nomenclature | None:
        """The classes to choose from; None if the label is a count."""
        return self.sampling.code_lists(self.workspace).get(self.column)

    @cached_property
    def earlier(self) -> Month | None:
        """The last month before this one in which the same points were labelled."""
        return self.sampling.earlier_month(self.workspace, self.sample, self.period)

    def _twice(self, name: str) -> bool:
        return zlib.crc32(name.encode()) / 2**32 < self.workspace.product(self.product).label_twice

    def _readings_wanted(self, name: str, now: Readings, earlier: Readings) -> int:
        """Return how many people should read a unit. Counts always differ a little, so only classes are disputed."""
        if self.nomenclature and (is_disputed(now, self.column) or awaits_confirmation(now, earlier, self.column)):
            return len(now) + 1
        return 1 + self._twice(name)

    def upcoming(self, count: int, shown: Collection[str] = ()) -> list[str]:
        """Return the next units for this person. A second reading comes among the others, and looks the same."""
        annotations_by_unit = self.sample.annotations_by_unit(self.period)
        before = self.sample.annotations_by_unit(self.earlier) if self.earlier else {}
        chosen = []
        now = time.monotonic()
        with _turn:
            for name in self.sample.due(self.period).index:
                given = annotations_by_unit.get(name, {})
                key = (self.sample.record["key"], str(self.period), name)
                holder, until = _leases.get(key, (self.author, 0))
                wanted = self.author not in given and len(given) < self._readings_wanted(
                    name, given, before.get(name, {})
                )
                if wanted and name not in shown and (holder == self.author or until < now):
                    _leases[key] = self.author, now + _LEASE
                    chosen.append(name)
                    if len(chosen) == count:
                        break
        return chosen

    def save(self, name: str, values: Label) -> None:
        """Record a unit's label at once. No values means that it cannot be told."""
        if name not in self.sample.due(self.period).index:
            raise InputError(
                f"Sample {self.sample.number} has no unit '{name}' to label in {self.period}. Reload the page."
            )
        known = self.sampling.label_model.model_fields.keys() if self.sampling.label_model else {self.column}
        if values and (self.column not in values or not values.keys() <= known):
            raise InputError(f"A label of {self.product} needs '{self.column}'. Reload the page.")
        if values and self.nomenclature and values[self.column] not in self.nomenclature.codes:
            raise InputError(f"'{values[self.column]}' is not a class of {self.nomenclature.name}. Reload the page.")
        self.sample.add_annotation(self.period, self.author, {name: values})
        _leases.pop((self.sample.record["key"], str(self.period), name), None)

    def undo(self) -> str | None:
        """Withdraw this person's last label, and return its unit."""
        own = [entry for entry in self.sample.unrevoked(self.period) if entry.get("author") == self.author]
        if not own:
            return None
        self.sample.add_annotation(self.period, self.author, {}, undoes=own[-1]["number"])
        return next(iter(own[-1]["labels"]))

    def progress(self) -> Metadata:
        """Return how many units are done, how well two people agree, and the precision so far."""
        due = self.sample.due(self.period)
        annotations_by_unit = self.sample.annotations_by_unit(self.period)
        units = due.assign(
            label=self.sample.labels(self.period).reindex(index=due.index, columns=[self.column]).iloc[:, 0]
        )
        if self.nomenclature:  # earlier labels may spell a code as 11.0
            units["label"] = self.nomenclature.respelt(units["label"])
        return {
            "due": len(due),
            "labelled": int(units["label"].notna().sum()),
            "cannot_tell": sum(not own for own in answers(annotations_by_unit, self.column)),
            **agreement_of(self.workspace, self.sampling, annotations_by_unit),
            "bare_strata": int((units.groupby("stratum")["label"].count() == 0).sum()),
            "cv": self._precision(units),
        }

    def _precision(self, units: pd.DataFrame) -> dict[str, float]:
        """Return the CV of each total from the strata alone. The model can only lower it."""
        try:
            names, totals = self.sampling.totals(self.workspace, units, self.sample.strata)
        except DesignError:
            return {}
        return {
            name: float(se / value)
            for name, value, se in zip(names, totals.value, totals.se, strict=True)
            if value > 0 and se > 0
        }
