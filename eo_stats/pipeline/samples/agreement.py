"""How well two interpreters agree on the units that both have read."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from eo_stats.core.periods import Month
from eo_stats.core.records import Metadata
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.table import FEWEST_POINTS
from eo_stats.pipeline.samples.readings import Readings
from eo_stats.pipeline.samples.sampling import Sampling
from eo_stats.pipeline.samples.versions import sample_of
from eo_stats.publication.records import AgreementRecord


def answers(readings: Mapping[str, Readings], column: str) -> list[list[Any]]:
    """Return, for each unit, the label of each reader who could tell."""
    return [[values[column] for values in given.values() if column in values] for given in readings.values()]


def agreement_of(workspace: Workspace, sampling: Sampling, readings: Mapping[str, Readings]) -> Metadata:
    """Return how many units were labelled `twice` and, if any were, the product's measures of agreement."""
    column = sampling.label_column
    pairs = np.array([own[:2] for own in answers(readings, column) if len(own) > 1], object).reshape(-1, 2)
    if not len(pairs):
        return {"twice": 0}
    if nomenclature := sampling.code_lists(workspace).get(column):  # earlier labels may spell a code as 11.0
        pairs = nomenclature.respelt(pd.Series(pairs.ravel())).to_numpy(object).reshape(-1, 2)
    return {"twice": len(pairs), **sampling.agreement(workspace, *pairs.T)}


def recorded_agreement(workspace: Workspace, sampling: Sampling, sample: int, period: Month) -> AgreementRecord:
    """Return what a public lineage says of it. On a few units, a rate would mean little, and hint at their labels."""
    readings = sample_of(workspace, sampling.product, sample).annotations_by_unit(period)
    found = agreement_of(workspace, sampling, readings)
    if found["twice"] < FEWEST_POINTS:
        return {"twice": found["twice"]}
    return cast(AgreementRecord, {name: value and round(value, 3) for name, value in found.items()})
