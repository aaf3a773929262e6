"""What a product adds to the files and the report that every vintage has."""

from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from eo_stats.core.store import Store
from eo_stats.publication.draft import Draft, Subject
from eo_stats.publication.methods import METHODS, Method
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import Vintage


class Presentation:
    """A product's side of its vintages. As it is, it suits one whose figures have no map.

    Attributes:
        subject: What the figures are about.
    """

    #: The report's template, by its path in the package. It extends the default one, and fills its blocks.
    template = "publication/templates/report.html"
    #: That of the quality report. It extends `template`, whose blocks on the period, methods and sources it shows too.
    quality_template = "publication/templates/quality.html"
    #: Whether its zones have outlines, so that the workbench can draw them.
    has_map = False
    #: Each method of its table that `METHODS` lacks.
    methods: ClassVar[dict[str, Method]] = {}

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def method_named(self, name: str) -> Method:
        """Return what the report says of a value of the column `method`."""
        return (METHODS | self.methods)[name]

    def headline(self, draft: Draft) -> pd.DataFrame:
        """Return the rows that open the report, and that its series follows."""
        return draft.rows(*self.subject.headline)

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Return what its template needs beyond the usual."""
        return {}

    def write_public(self, draft: Draft, folder: Path) -> None:
        """Add files to a vintage's public folder."""

    def write_confidential(self, draft: Draft, folder: Path) -> None:
        """Add files to a vintage's confidential folder."""

    def zones_of(self, vintage: Vintage) -> pd.DataFrame:
        """Return the zones as they were published, the whole first."""
        return zones_in(vintage.table())

    def is_traceable(self, store: Store, lineage: Lineage) -> bool:
        """Tell whether all that a vintage's lineage names is whole.

        If a run has just made the period again and it is not, the run made it under other keys, and only a new
        vintage can lead `sample draw`, the workbench and later months to them.
        """
        return store.has(lineage["plan"]) and all(map(store.is_whole, (lineage["map"], lineage["model"]["key"])))

    def describe_inputs(self, lineage: Lineage) -> list[str]:
        """Return lines for `eo-stats explain` on what the model read."""
        return []


def zones_in(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `level`, `code` and `name` of the zones of an indicator table."""
    zones = table[["level", "territory", "territory_name"]].drop_duplicates(ignore_index=True)
    return zones.set_axis(["level", "code", "name"], axis=1)
