"""The sample of plots."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, Field

from eo_stats.core.errors import InputError
from eo_stats.core.periods import Month
from eo_stats.core.tables import Table
from eo_stats.core.workspace import Workspace
from eo_stats.earth.orchards.frame import PERCENT, PlotFrame
from eo_stats.earth.surveys.sample_files import read_units
from eo_stats.earth.tiles.placed_sampling import PLACE_ALIASES, PlacedSampling
from eo_stats.pipeline.samples.sampling import Allocation, SurveyFiles
from eo_stats.pipeline.samples.versions import Sample

# A shapefile cuts a column's name at ten characters.
_ALIASES = PLACE_ALIASES | {"arbres": "counted", "part_verger": PERCENT, PERCENT[:10]: PERCENT}


class PlotLabel(BaseModel):
    """What an observer says of a plot. Without a count, it cannot be told."""

    counted: int | None = Field(default=None, ge=0, le=1_000_000)
    orchard_percent: float | None = Field(default=None, ge=0, le=100)


class PlotSampling(PlacedSampling):
    """Plots stratified by the detections, each labelled with its trees and its share of orchard."""

    id_column = "plot_id"
    label_column = "counted"
    label_model = PlotLabel

    def frame(self, workspace: Workspace, period: Month | None) -> PlotFrame:
        """Return the sampling frame that a published period's detections give."""
        return PlotFrame(*self.published(workspace, period))

    def allocate(self, workspace: Workspace, period: Month | None, size: int | None, cv: float | None) -> Allocation:
        """Allocate the plots."""
        if cv is not None:
            raise InputError("--cv is for land-use. Give the number of plots with --size.")
        frame = self.frame(workspace, period)
        return Allocation(frame.design(size)[0], partial(frame.draw, "command", size))

    def label_types(self, workspace: Workspace) -> dict[str, str]:
        """A count is whole."""
        return {self.label_column: "Int64", PERCENT: "float64"}

    def read(self, path: Path, class_column: str | None) -> Table:
        """Read a table or a layer of plots."""
        return read_units(path, [self.id_column, self.label_column], _ALIASES)

    def parse_labels(self, workspace: Workspace, table: Table) -> pd.DataFrame:
        """Also take the share of orchard, in percent."""
        labels = super().parse_labels(workspace, table)
        if table.has(PERCENT):
            cells = table.cells.assign(**{PERCENT: table.cells[PERCENT].str.rstrip(" %\u00a0\u202f")})
            labels[PERCENT] = percent = replace(table, cells=cells).numbers(PERCENT, optional=True)
            table.reject(percent > 100, lambda row: f"{PERCENT} is {percent[row]:g}. Give a number from 0 to 100.")
            # A spreadsheet stores 40 % as 0.4.
            if 0 < percent.max() <= 1:
                raise table.refuse(
                    percent.idxmax(), f"{PERCENT} is at most {percent.max():g}. Write 40, not 0.4 or a cell in %."
                )
        return labels

    def import_survey(self, workspace: Workspace, survey: SurveyFiles, period: Month) -> tuple[Sample, int]:
        """Point to the command for plots that were drawn elsewhere."""
        raise InputError("Only a land-use survey can be imported. For counted plots, use `eo-stats estimate trees`.")
