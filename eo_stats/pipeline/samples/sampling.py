"""A way of sampling: what a product's units and labels are, for the commands and the workbench."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from eo_stats.core.csv_output import to_csv
from eo_stats.core.errors import InputError
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table, read_table
from eo_stats.core.text import column_key
from eo_stats.core.workspace import Workspace
from eo_stats.estimation.design import Design, Estimates
from eo_stats.estimation.table import TOTAL
from eo_stats.pipeline.samples.sample_workbook import write_sample_workbook
from eo_stats.pipeline.samples.versions import Sample, labelled_before

#: In the file of a panel: a unit's class at the earlier date, and the date of what its observer saw.
EARLIER_CLASS = "earlier_class"
OBSERVED_ON = "observed_on"
#: The column that marks a file of alerts.
ALERTS_SINCE = "alerts_since"


@dataclass(frozen=True)
class Allocation:
    """A design that has not been drawn yet.

    Attributes:
        strata: Each `stratum`, with its `n_units` and how many are `drawn`.
        draw: Draws it, as a new version of the sample.
        expected: The `label`, the `value` and the `se` to expect of each figure, if the design tells them.
    """

    strata: pd.DataFrame
    draw: Callable[[], Sample]
    expected: pd.DataFrame | None = None


class Sampling(ABC):
    """How one product samples. As it is, a unit's label is a count."""

    #: The columns of an exported sample that name a unit, and that hold the label which it needs.
    id_column: ClassVar[str]
    label_column: ClassVar[str]
    #: The formats in which it is exported.
    suffixes: ClassVar[tuple[str, ...]] = (".xlsx", ".csv")
    #: What the workbench saves for a unit; None if its units cannot be labelled on screen.
    label_model: ClassVar[type[BaseModel] | None] = None
    #: Whether the same units are labelled again in order to measure change.
    is_panel: ClassVar[bool] = False

    def __init__(self, product: str) -> None:
        self.product = product

    @abstractmethod
    def allocate(self, workspace: Workspace, period: Month | None, size: int | None, cv: float | None) -> Allocation:
        """Design a sample on a published period's results.

        Args:
            workspace: Where those are.
            period: By default, the latest.
            size: The number of units; by default, the settings'.
            cv: In place of a size, the coefficient of variation to reach, from 0 to 1.
        """

    def code_lists(self, workspace: Workspace) -> dict[str, Nomenclature]:
        """Return the classes of each column of labels that has some."""
        return {}

    def earlier_month(self, workspace: Workspace, sample: Sample, period: Month | None) -> Month | None:
        """Return the month from which a period's change is measured, if the sample is a panel that has one."""
        return labelled_before(workspace, self.product, sample, period) if self.is_panel and period else None

    def export_table(self, workspace: Workspace, sample: Sample, units: pd.DataFrame) -> pd.DataFrame:
        """Return what an observer gets of some units, with empty columns for their labels, and never the stratum."""
        table = pd.DataFrame({self.id_column: units.index, "sample": sample.number})
        return table.assign(**{self.label_column: pd.Series(dtype="Int64")})

    def write(self, workspace: Workspace, sample: Sample, units: pd.DataFrame, table: pd.DataFrame, path: Path) -> None:
        """Write some units' `export_table`, in the format that the file's suffix names."""
        if path.suffix.lower() == ".xlsx":
            earlier = [EARLIER_CLASS] * (EARLIER_CLASS in table)
            write_sample_workbook(table, self.code_lists(workspace), self.label_column, path, earlier)
        else:
            path.write_bytes(to_csv(table))

    def read(self, path: Path, class_column: str | None) -> Table:
        """Read an exported file that has been labelled. `class_column` names the labels, if they were renamed."""
        aliases = {column_key(class_column): self.label_column} if class_column else {}
        return read_table(path, [self.id_column, self.label_column], aliases)

    def parse_labels(self, workspace: Workspace, table: Table) -> pd.DataFrame:
        """Return a file's labels, the needed one first. What is wrong is rejected on the table."""
        return pd.DataFrame({self.label_column: table.numbers(self.label_column, whole=True, optional=True)})

    def require_same_units(self, table: Table, sample: Sample, names: pd.Series) -> None:  # noqa: B027
        """Reject the rows whose other columns show that they are not of the unit that they name."""

    def export_alerts(self, workspace: Workspace, sample: Sample, period: Month | None, path: Path) -> int:
        """Draw units among a month's alerts, write those that await a label, and return their number."""
        raise InputError(f"There are no alerts for {self.product}. Leave out --alerts.")

    def import_alerts(self, workspace: Workspace, sample: Sample, period: Month, table: Table) -> int:
        """Record a file from `export_alerts`, and return how many of its units have been read."""
        raise InputError(f"{table.name} holds alerts, and {self.product} has none. Name its product.")

    def alerts_due(self, workspace: Workspace, sample: Sample, period: Month) -> int:
        """Return how many units that were drawn among alerts await a label for a month."""
        return 0

    def import_survey(self, workspace: Workspace, survey: SurveyFiles, period: Month) -> tuple[Sample, int]:
        """Record an existing survey, and return its sample and how many of its units have a label."""
        raise InputError(f"A survey with its own design cannot be imported for {self.product}. Draw a sample here.")

    def agreement(self, workspace: Workspace, first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
        """Return how well two people's labels of the same units agree, from 0 to 1.

        Args:
            workspace: Where the nomenclature is.
            first: One person's label of each unit.
            second: The other's.

        Returns:
            Each measure by its name.
        """
        return {"agreement": float(1 - np.abs(first - second).sum() / max((first + second).sum() / 2, 1))}

    def totals(
        self, workspace: Workspace, units: pd.DataFrame, strata: pd.DataFrame | None
    ) -> tuple[list[str], Estimates]:
        """Return the names and the estimates of the totals that the units' column `label` gives by itself.

        Args:
            workspace: Where the nomenclature is.
            units: Their `stratum` and their `label`, which is missing where there is none yet.
            strata: As `Design.of` takes them.
        """
        known = units.dropna(subset="label")
        return [TOTAL], Design.of(known, strata, keep_lonely=True).totals(known["label"].to_numpy(float))


@dataclass(frozen=True)
class SurveyFiles:
    """A survey that was designed elsewhere.

    Attributes:
        units: The file of its units.
        strata: That of its strata, unless the units have weights.
        crs: That of its coordinates.
        columns: The user's name for `ref_class` and `stratum`, where they have another.
    """

    units: Path
    strata: Path | None = None
    crs: str | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict)


def require_labels(table: Table, labels: pd.DataFrame) -> None:
    """Refuse a file in which nothing has been filled in."""
    if labels.isna().all(axis=None):
        raise InputError(f"{table.name} has no label in its column {labels.columns[0]}. Fill it in, and save the file.")
