"""Samples in the store. A version's design never changes; labels are added to it, month by month."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import InputError, listing
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata, fingerprint
from eo_stats.core.store import MANIFEST, Store, in_force
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.samples.readings import Label, decided
from eo_stats.publication.records import SampleOrigin, SampleRecord

WAVES = 3
_UNITS = "units.parquet"
_STRATA = "strata.parquet"
# All that a design of format 1 can have.
_COLUMNS = re.compile(
    r"stratum|x|y|wave|unscored|outline|cluster|weight|area_ha|detected_total|n_units(_in_cluster)?|n_clusters|sum_p_.*"
)


class LabelRecord(TypedDict):
    """An import of labels, or what one person saved.

    Attributes:
        labels: By the unit's name.
        author: Who saved them on screen. An import has its `file` instead.
        imported: The time.
        undoes: The number of the record that this one revokes.
        number: Its place among the month's records.
    """

    labels: dict[str, Label]
    author: NotRequired[str]
    file: NotRequired[str]
    imported: str
    undoes: NotRequired[int]
    number: int


@dataclass(frozen=True)
class Sample:
    """One version of a product's sample.

    Attributes:
        store: Where it is.
        ledger: The folder of the product's samples.
        record: What the store says of it.
    """

    store: Store
    ledger: str
    record: SampleRecord

    @property
    def number(self) -> int:
        """Its version."""
        return self.record["number"]

    @property
    def crs(self) -> str:
        """That of its coordinates."""
        return self.record["crs"]

    @property
    def units(self) -> pd.DataFrame:
        """Its points or plots, indexed by their names: `stratum`, `x`, `y` and what the design adds."""
        return self._design[0]

    @property
    def strata(self) -> pd.DataFrame | None:
        """Its strata, unless it is a survey that came with weights alone."""
        return self._design[1]

    @cached_property
    def _design(self) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        key = self.record["key"]
        units = read_frame(self.store, f"{key}/{_UNITS}")
        strata = read_frame(self.store, f"{key}/{_STRATA}") if self.record["has_strata"] else None
        manifest = self.store.read(f"{key}/{MANIFEST}")
        if "checksums" not in manifest:
            # In format 1 the key is a fingerprint of the tables' values, though not of their columns' names and types.
            inputs = _inputs(units, strata)
            if not key.endswith(fingerprint(inputs)) or not _is_well_formed(units):
                sound = manifest.get("inputs", {}).get("tables", [])[:1] == inputs["tables"][:1]
                raise self.store.damaged(f"{key}/{_STRATA if sound and _is_well_formed(units) else _UNITS}")
            if strata is not None and not _is_well_formed(strata):
                raise self.store.damaged(f"{key}/{_STRATA}")
        return units, strata

    def due(self, period: Month) -> pd.DataFrame:
        """Return the units to observe in a month: under rotation, that year's third, and those counted in full."""
        if "wave" not in self.units:
            return self.units
        return self.units[self.units["wave"].isin([0, period.year % WAVES + 1])]

    def periods(self) -> list[Month]:
        """Return the months that have labels."""
        months = map(Month.parse, self.store.sizes(f"{self.ledger}/v{self.number}"))
        return [month for month in months if any(any(entry["labels"].values()) for entry in self.unrevoked(month))]

    def unrevoked(self, period: Month) -> list[LabelRecord]:
        """Return a month's imports and single labels in order, without those that were undone."""
        entries = self.store.entries(f"{self.ledger}/v{self.number}/{period}", LabelRecord)
        return [entry for entry in in_force(entries) if entry["labels"]]

    def annotations_by_unit(self, period: Month) -> dict[str, dict[str, Label]]:
        """Return, for each unit, what each author said; nothing if they could not tell. An import has no author.

        A later label corrects the same author's earlier one, and an import everyone's.
        """
        merged: dict[str, dict[str, Label]] = {}
        for entry in self.unrevoked(period):
            for name, values in entry["labels"].items():
                given = merged.setdefault(name, {})
                if "author" in entry:
                    given[entry["author"]] = values
                else:
                    merged[name] = {"": decided(given) | values}
        return merged

    def labels(self, period: Month) -> pd.DataFrame:
        """Return a month's labels by unit, as `decided` chooses among their readings."""
        labels = {name: decided(readings) for name, readings in self.annotations_by_unit(period).items()}
        return pd.DataFrame.from_dict({name: values for name, values in labels.items() if values}, orient="index")

    def add_annotation(self, period: Month, author: str, labels: dict[str, Label], undoes: int | None = None) -> None:
        """Record one person's labels, or that they revoke the record of some number."""
        record = {"labels": labels} if undoes is None else {"labels": labels, "undoes": undoes}
        self.store.append(f"{self.ledger}/v{self.number}/{period}", {"author": author, "imported": _now(), **record})

    def add_labels(self, period: Month, labels: pd.DataFrame, origin: str) -> None:
        """Record an import. Empty cells say nothing, and erase nothing.

        Args:
            period: The month that they describe.
            labels: A row for each unit, indexed by its name.
            origin: The file's name.
        """
        rows = {
            name: {key: value for key, value in row.items() if pd.notna(value)}
            for name, row in labels.to_dict("index").items()
        }
        record = {"file": origin, "imported": _now(), "labels": {name: row for name, row in rows.items() if row}}
        self.store.append(f"{self.ledger}/v{self.number}/{period}", record)


class Samples:
    """All the versions of a product's sample."""

    def __init__(self, store: Store, product: str) -> None:
        self._store = store
        self._ledger = f"samples/{product}"

    def newest_first(self) -> Iterator[Sample]:
        """Yield the versions."""
        for record in reversed(self._store.entries(self._ledger, SampleRecord)):
            yield Sample(self._store, self._ledger, record)

    def latest(self) -> Sample | None:
        """Return the newest version, if there is one."""
        return next(self.newest_first(), None)

    def add(self, units: pd.DataFrame, strata: pd.DataFrame | None, origin: SampleOrigin) -> Sample:
        """Store a new version, unless the newest is the very same.

        Args:
            units: A row for each, indexed by its name, with its `stratum`.
            strata: Each `stratum` with its `n_units`; None for a survey that has weights alone.
            origin: How it was drawn.
        """

        def build(folder: Path) -> None:
            units.to_parquet(folder / _UNITS)
            if strata is not None:
                strata.to_parquet(folder / _STRATA)

        inputs = _inputs(units, strata)
        key = self._store.step(f"{self._ledger}/designs", inputs, build, revision=1).key
        record = {**origin, "key": key, "has_strata": strata is not None, "drawn": _now()}
        while True:  # another run may be drawing the same sample
            number = max(self._store.numbers(self._ledger), default=0) + 1
            latest = self.latest()
            if latest and latest.record.get("design") == record.get("design") and _is_same(latest, units, strata):
                return latest
            self._store.enter(self._ledger, number, record)

    def records(self, period: Month) -> dict[str, int]:
        """Return, for each version, the number of its last record of a month's labels."""
        return {
            str(number): max(self._store.numbers(f"{self._ledger}/v{number}/{period}"), default=0)
            for number in self._store.numbers(self._ledger)
        }

    def require_whole(self, period: Month, before: dict[str, int]) -> None:
        """Fail if something that `records` once showed has gone: the month would be revised without its labels."""
        now = self.records(period)
        for number, last in before.items():
            if now.get(number, -1) < last:
                lost = f"v{number}/{period}/v{last}.json" if number in now else f"v{number}.json"
                raise self._store.lacking(f"{self._ledger}/{lost}")


def labelled_before(workspace: Workspace, product: str, sample: Sample, period: Month) -> Month | None:
    """Return the last month before a period in which people labelled the same units, well enough to measure change."""
    strata = sample.due(period)["stratum"]
    references = workspace.product(product).labelled_periods
    for month in sorted((month for month in sample.periods() if month < period), reverse=True):
        labelled = pd.Series(strata.index.isin(sample.labels(month).index), strata.index)
        if sample.due(month).index.equals(strata.index) and (month in references or covers_strata(labelled, strata)):
            return month
    return None


def covers_strata(labelled: pd.Series, strata: pd.Series) -> bool:
    """Tell whether every stratum has two labelled units, or all of its own, so that change can be estimated."""
    by_stratum = labelled.groupby(strata)
    return bool((by_stratum.sum() >= by_stratum.size().clip(upper=2)).all())


def _is_same(sample: Sample, units: pd.DataFrame, strata: pd.DataFrame | None) -> bool:
    """Tell whether a sample has this design. Another release of PROJ may change the last digits of an area."""
    rounded = [None if table is None else table.round(6) for table in (sample.strata, strata)]
    return _inputs(sample.units, rounded[0]) == _inputs(units, rounded[1])


def _inputs(units: pd.DataFrame, strata: pd.DataFrame | None) -> Metadata:
    return {"tables": [str(pd.util.hash_pandas_object(table).sum()) for table in (units, strata) if table is not None]}


def _is_well_formed(table: pd.DataFrame) -> bool:
    """Tell whether a design of format 1 has known columns, and text where bytes would have the same hash."""
    texts = [table.index, *(table[name] for name in ("stratum", "cluster") if name in table)]
    known = all(_COLUMNS.fullmatch(str(name)) for name in table.columns)
    return known and all(pd.api.types.infer_dtype(values) != "bytes" for values in texts)


def named_units(units: pd.DataFrame, seed: int, rotation: bool, take_all: pd.Series) -> pd.DataFrame:
    """Give drawn units their waves, then names in random order, so that a name does not betray the map's class.

    Args:
        units: In the random order of their draw within each stratum.
        seed: The design's.
        rotation: Whether a third is observed each year.
        take_all: For each unit, whether its stratum is counted in full; those are due every year.
    """
    if rotation:
        units = units.assign(wave=(units.groupby("stratum").cumcount() % WAVES + 1).mask(take_all, 0))
    units = units.iloc[np.random.default_rng([seed, 1]).permutation(len(units))]
    return units.set_axis([str(number) for number in range(1, len(units) + 1)])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def sample_of(workspace: Workspace, product: str, number: int | None = None) -> Sample:
    """Return a version of a product's sample; by default, the newest."""
    samples = list(Samples(workspace.store, product).newest_first())
    if not samples:
        raise InputError(f"There is no sample for {product}. Draw one with `eo-stats sample draw`.")
    found = next((sample for sample in samples if number in (None, sample.number)), None)
    if found is None:
        raise InputError(f"There is no sample {number}. Choose among: {listing(sample.number for sample in samples)}.")
    return found


def tell_replaced(sample: Sample, period: Month, labels: pd.DataFrame) -> None:
    """Say how a second reading of some units differs from the one that it replaces."""
    column = labels.columns[0]
    earlier = sample.labels(period).reindex(index=labels.index, columns=[column])[column]
    both = earlier.notna() & labels[column].notna()
    if changed := int((earlier[both] != labels[column][both]).sum()):
        progress.done(f"Of {both.sum():,} units that had a label in {period}, this file changes {changed:,}.")


def labelled_sample(store: Store, product: str, period: Month) -> Sample | None:
    """Return the newest version of a product's sample that has labels for a month."""
    return next((sample for sample in Samples(store, product).newest_first() if period in sample.periods()), None)


def labelled_months(workspace: Workspace, product: str) -> list[Month]:
    """Return, in order, the months that have labels in any version of a sample, or a reference layer."""
    months = {month for sample in Samples(workspace.store, product).newest_first() for month in sample.periods()}
    return sorted(months.union(workspace.product(product).labelled_periods))
