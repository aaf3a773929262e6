"""How much of a revision comes from the labels, the settings, the code, the imagery and the model.

The inputs that have changed are replaced one at a time, in that order, and the table is estimated again after each.
The parts therefore add up to the revision. What cannot be told apart goes to `several`.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import EoStatsError
from eo_stats.core.parquet import read_frame
from eo_stats.core.periods import Month
from eo_stats.core.store import Output
from eo_stats.estimation.table import KEYS
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Results
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.causes import CODE, IMAGERY, LABELS, MODEL, SETTINGS, SEVERAL, differences
from eo_stats.publication.public_lineage import scenes_of
from eo_stats.publication.records import Lineage, VintageDetails
from eo_stats.publication.vintages import TABLE, Vintage

# These say where labels and models come from, and those are causes of their own.
_NOT_SETTINGS = ("reference", "model", "training", "maps")
_NOT_INPUTS = ("frozen", "home", "territory", "format", "sha256")


def label_records(plan: Run, lineage: Lineage) -> VintageDetails:
    """Return how far the labels of a run's month, and of the month from which it measures change, have got."""
    samples = Samples(plan.store, plan.product)
    earlier = samples.records(Month.parse(lineage["since"])) if lineage["since"] else {}
    return {"label_records": samples.records(plan.period), "earlier_label_records": earlier}


def revision_causes(product: Product, plan: Run, results: Output[Results], previous: Vintage) -> pd.DataFrame:
    """Return the `KEYS` of a run's table, with the part of each figure's revision that is due to each cause."""
    progress.doing(f"Explaining the revision of {plan.period}")
    revision = _Revision(product, plan, results, previous)
    steps: list[tuple[str, pd.Series]] = []
    # The earlier inputs may be gone, or may not suit today's labels. That must not stop a publication.
    with suppress(EoStatsError), progress.without_findings():
        steps.extend(revision.steps())
    return differences(_values(previous.table(confidential=True)), steps, revision.final)


def _values(table: pd.DataFrame) -> pd.Series:
    return table.set_index(KEYS)["value"]


def _without(record: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _only(causes: list[str]) -> str:
    return causes[0] if len(causes) == 1 else SEVERAL


class _Revision:
    """A run's results, beside the vintage that they replace."""

    def __init__(self, product: Product, plan: Run, results: Output[Results], previous: Vintage) -> None:
        self._product = product
        self._plan = plan
        self._previous = previous
        self._lineage = results.metadata["lineage"]
        self.final = _values(read_frame(plan.store, results.file(TABLE)))
        self._known = {(plan.key, self._lineage["map"]): self.final}

    @cached_property
    def _before(self) -> Lineage:
        return self._previous.full_lineage()

    @cached_property
    def _earlier_plan(self) -> Run:
        return self._product.run_class.load(self._plan.workspace, self._before["plan"])

    @cached_property
    def _changed(self) -> list[str]:
        """The causes other than the labels, which are always tried."""
        before = self._before
        now = self._lineage
        records: list[Mapping[str, Any]] = [self._earlier_plan.record, self._plan.record]
        old, new = (_without(own.get("settings", {}), _NOT_SETTINGS) for own in (before, now))
        # A release may add settings, whose defaults are then part of its code.
        settings = any(new.get(key) != value for key, value in old.items())
        code = before["eo_stats"] != now["eo_stats"]
        if not code:
            files = [(own.get("frozen", {}).get("tables"), own.get("territory")) for own in records]
            settings = old != new or files[0] != files[1]
        scenes = [{scene["id"] for scene in scenes_of(own)} for own in (before, now)]
        inputs = [_without(own, _NOT_INPUTS) for own in records]
        imagery = scenes[0] != scenes[1] or (inputs[0] != inputs[1] and not settings and not code)
        models = [(own["model"]["label"], own["model"]["run_id"]) for own in (before, now)]
        found = {SETTINGS: settings, CODE: code, IMAGERY: imagery, MODEL: models[0] != models[1]}
        return [cause for cause, changed in found.items() if changed]

    def _has_same_labels(self) -> bool:
        now = label_records(self._plan, self._lineage)
        record: Mapping[str, Any] = self._previous.record
        samples = [own["sample"] and own["sample"]["number"] for own in (self._before, self._lineage)]
        bases = [(own["since"], own.get("anchor")) for own in (self._before, self._lineage)]
        same_records = all(record.get(key, value) == value for key, value in now.items())
        return same_records and samples[0] == samples[1] and bases[0] == bases[1]

    def _estimated(self, plan: Run, merged: str) -> pd.Series:
        if (plan.key, merged) not in self._known:
            held = plan.on_sample(self._lineage["sample"])
            key = self._product.estimate(held, merged, self._product.observe(held, merged))
            self._known[plan.key, merged] = _values(read_frame(plan.store, f"{key}/{TABLE}"))
        return self._known[plan.key, merged]

    def steps(self) -> Iterator[tuple[str, pd.Series]]:
        """Yield each cause, with the figures once it and those before it have been replaced."""
        changed = self._changed
        plan = self._earlier_plan if SETTINGS in changed else self._plan
        # The earlier code cannot be run, so its part is known only if the labels are the same.
        first = LABELS if CODE not in changed else CODE if self._has_same_labels() else SEVERAL
        yield first, self._estimated(plan, self._before["map"])
        model = self._before["model"]["key"]
        left = changed
        for last in (CODE, IMAGERY):
            causes = [cause for cause in left if cause in (SETTINGS, last)]
            if causes and len(causes) < len(left):
                source = self._before if last == CODE else self._lineage
                merged = self._product.mapped_again(self._plan, source, model)
                if merged is None:
                    break
                yield _only(causes), self._estimated(self._plan, merged)
                left = left[len(causes) :]
        # If nothing else has changed, it is a file that the settings name, such as a register.
        yield _only(left or [SETTINGS]), self.final
