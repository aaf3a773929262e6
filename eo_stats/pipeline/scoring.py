"""How a product's models are scored on its sample."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from eo_stats.core.errors import DesignError, InputError
from eo_stats.core.languages import Names
from eo_stats.core.parquet import read_frame
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.design import Design
from eo_stats.estimation.paired_scores import UnitScores
from eo_stats.pipeline.records import Merged, Observations
from eo_stats.pipeline.results import OBSERVED
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.versions import Sample
from eo_stats.pipeline.stored_model import StoredModel
from eo_stats.publication.comparison_report import ComparisonWords

_FEWEST_UNITS = 20


@dataclass(frozen=True)
class Candidate:
    """What one model found in a run, and what was observed.

    Attributes:
        plan: The run.
        merged_key: The model's results.
        observed_key: Those results joined to the sample.
    """

    plan: Run
    merged_key: str
    observed_key: str

    @cached_property
    def model(self) -> StoredModel:
        """Its copy in the store."""
        return StoredModel(self.plan.store, self.plan.store.output(self.merged_key, Merged).metadata["model"])

    @cached_property
    def sample(self) -> Sample:
        """The sample that is labelled for the run's month."""
        record = self.plan.store.output(self.observed_key, Observations).metadata["sample"]
        if record is None:
            raise InputError(f"No sample is labelled for {self.plan.period}. Label one, or name another period.")
        return Sample(self.plan.store, "", record)

    @cached_property
    def units(self) -> pd.DataFrame:
        """The sample's units, with their labels and what the model gives there."""
        due = self.sample.due(self.plan.period)
        units = read_frame(self.plan.store, f"{self.observed_key}/{OBSERVED}")
        return units[units.index.isin(due.index)]


class Scored(NamedTuple):
    """The design of the labelled units, which of them are scored, and each candidate's scores."""

    design: Design
    used: np.ndarray
    scores: list[UnitScores]


class Speed(NamedTuple):
    """How long a model takes, and on what."""

    seconds_per_km2: float | None = None
    device: str = ""


class Scoring(ABC):
    """How one product compares models."""

    words: ClassVar[ComparisonWords]

    def __init__(self, product: str) -> None:
        self.product = product

    @abstractmethod
    def score(self, candidates: Sequence[Candidate]) -> Scored:
        """Score each candidate on the same units, none of which is in the training set of any."""

    def speed(self, candidate: Candidate) -> Speed:
        """Time a candidate on part of the run's inputs."""
        return Speed()

    def disagreement(self, first: Candidate, second: Candidate) -> bytes | None:
        """Return a PNG of where two candidates differ."""
        return None

    def category_names(self, candidate: Candidate) -> dict[str, Names]:
        """Return the names of each category of the scores whose code is not its name."""
        return {}

    def outside_names(self, workspace: Workspace) -> list[str]:
        """Return the results from elsewhere that the settings offer as candidates."""
        return []

    def is_outside_file(self, reference: str) -> bool:
        """Tell whether a reference is the path of such results."""
        return False

    def keep_outside(self, plan: Run, reference: str, crosswalk: str | None) -> str | None:
        """Store results from elsewhere as a model without weights, and return its key; None for a model's name."""
        return None


def require_enough(used: np.ndarray) -> None:
    """Refuse a comparison on too few units, given whether each labelled unit is scored."""
    if used.sum() < _FEWEST_UNITS:
        raise DesignError(
            f"Only {used.sum()} labelled units lie outside these models' training data, and a comparison "
            f"needs {_FEWEST_UNITS}. Label more, or train on other data."
        )
