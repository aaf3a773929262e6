"""The sample of points."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from eo_stats.core.errors import InputError, listing
from eo_stats.core.nomenclatures import Nomenclature, load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.core.tables import MissingColumnsError, Table
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use import alert_labels
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of
from eo_stats.earth.land_use.estimators import Survey
from eo_stats.earth.land_use.frame import PointFrame
from eo_stats.earth.land_use.survey_import import import_survey
from eo_stats.earth.surveys.sample_files import majority_labels, read_points
from eo_stats.earth.tiles.placed_sampling import PLACE_ALIASES, PlacedSampling
from eo_stats.estimation.allocation import size_for
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.design import Estimates
from eo_stats.pipeline.samples.sampling import OBSERVED_ON, Allocation, SurveyFiles
from eo_stats.pipeline.samples.versions import Sample

_VISITED = "field_class"


class PointLabel(BaseModel):
    """What an observer says of a point. Without a class, it cannot be told."""

    ref_class: str | None = None


class PointSampling(PlacedSampling):
    """Points stratified by the map, each labelled with its class of cover and perhaps its use."""

    id_column = "point_id"
    label_column = "ref_class"
    label_model = PointLabel
    is_panel = True

    def frame(self, workspace: Workspace, period: Month | None) -> PointFrame:
        """Return the sampling frame that a published period's map gives."""
        plan, map_key = self.published(workspace, period)
        return PointFrame(plan, map_key, land_settings(plan).sample)

    def allocate(self, workspace: Workspace, period: Month | None, size: int | None, cv: float | None) -> Allocation:
        """Allocate the points, and tell the precision to expect of each class's hectares."""
        frame = self.frame(workspace, period)
        size = size_for(frame.cells, cv, frame.fewest) if cv else size
        design = frame.design(size)
        names = {category.code: category.label_en for category in nomenclature_of(frame.plan).classes}
        expected = design.expected.set_axis(["value", "se"], axis=1)
        expected["label"] = [f"{code} {names[code]} (ha)" for code in expected.index]
        return Allocation(design.strata, partial(frame.draw, "command", size), expected)

    def code_lists(self, workspace: Workspace) -> dict[str, Nomenclature]:
        """Return the classes of cover and, if the settings have some, those of use."""
        names = workspace.product(self.product).code_lists
        return dict(zip((self.label_column, "use"), map(load_nomenclature, names), strict=False))

    def label_types(self, workspace: Workspace) -> dict[str, str]:
        """Codes are text, and so is the date of what was seen."""
        return dict.fromkeys([*self.code_lists(workspace), OBSERVED_ON], "string")

    def read(self, path: Path, class_column: str | None) -> Table:
        """Read a table or a layer of points."""
        table = majority_labels([read_points(path, {self.label_column: class_column}, PLACE_ALIASES)])
        if not table.has(self.id_column):
            raise MissingColumnsError(
                f"{path} lacks the column point_id; it has: {listing(table.cells, 12)}. "
                "Add or rename it; or add --survey, if these points were not drawn here."
            )
        return table

    def parse_labels(self, workspace: Workspace, table: Table) -> pd.DataFrame:
        """Take each class by its code or by its name."""
        lists = self.code_lists(workspace)
        classes = lists[self.label_column]
        cover = table.choices(self.label_column, classes.spellings, f"a class of {classes.name}", optional=True)
        labels = pd.DataFrame({self.label_column: cover})
        if table.has("use") and not table.empty("use").all():
            if "use" not in lists:
                raise InputError(f"{table.name} records uses. Name the file that lists them in land_use.uses.")
            labels["use"] = table.choices("use", lists["use"].spellings, "a use", optional=True)
        if table.has(_VISITED) and not table.empty(_VISITED).all():
            labels[_VISITED] = table.choices(_VISITED, classes.spellings, f"a class of {classes.name}", optional=True)
        if table.has(OBSERVED_ON) and not table.empty(OBSERVED_ON).all():
            labels[OBSERVED_ON] = table.months(OBSERVED_ON).where(cover.notna(), None)
        return labels

    def export_alerts(self, workspace: Workspace, sample: Sample, period: Month | None, path: Path) -> int:
        """Draw points where the map has changed since the panel was labelled."""
        return alert_labels.export_alerts(workspace, self, sample, period, path)

    def import_alerts(self, workspace: Workspace, sample: Sample, period: Month, table: Table) -> int:
        """Record each point's class at both dates."""
        return alert_labels.import_alerts(workspace, self, sample, period, table)

    def alerts_due(self, workspace: Workspace, sample: Sample, period: Month) -> int:
        """Count the month's own, and the year's if the panel is labelled in it."""
        return sum(len(names) for _, names in alert_labels.to_label(workspace, self.product, sample, period))

    def import_survey(self, workspace: Workspace, survey: SurveyFiles, period: Month) -> tuple[Sample, int]:
        """Record a survey of points, such as Teruti."""
        return import_survey(workspace, survey, period, self)

    def agreement(self, workspace: Workspace, first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
        """Return the share of equal labels, and Cohen's kappa."""
        codes = self.code_lists(workspace)[self.label_column].codes
        same = float((first == second).mean())
        chance = float(one_hot(pd.Series(first), codes).mean(0) @ one_hot(pd.Series(second), codes).mean(0))
        return {"agreement": same, "kappa": (same - chance) / (1 - chance) if chance < 1 else None}

    def totals(
        self, workspace: Workspace, units: pd.DataFrame, strata: pd.DataFrame | None
    ) -> tuple[list[str], Estimates]:
        """Return each class's share."""
        codes = self.code_lists(workspace)[self.label_column].codes
        known, design = Survey(units, strata).labelled(1, "label")
        return codes, design.totals(one_hot(known["label"], codes))
