"""A product's side of a vintage that adds up several territories."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from eo_stats.core.store import Store
from eo_stats.publication.draft import Draft
from eo_stats.publication.methods import Method
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import Vintage


class CombinedPresentation(Presentation):
    """The product's own files, with the territories' vintages in place of a model, a sample and scenes."""

    template = "publication/templates/combination.html"
    quality_template = "publication/templates/combination_quality.html"

    def __init__(self, own: Presentation) -> None:
        # It is made of figures that are public already.
        super().__init__(replace(own.subject, protected=False))
        self._own = own

    def method_named(self, name: str) -> Method:
        """Return one of the product's."""
        return self._own.method_named(name)

    def headline(self, draft: Draft) -> pd.DataFrame:
        """Return the product's."""
        return self._own.headline(draft)

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Add the template to extend, and the territories."""
        added = {"product_template": self._own.template, "protected": self._own.subject.protected}
        return self._own.report_values(draft) | added | {"combination": draft.lineage["combination"]}

    def write_public(self, draft: Draft, folder: Path) -> None:
        """Write the product's."""
        self._own.write_public(draft, folder)

    def zones_of(self, vintage: Vintage) -> pd.DataFrame:
        """Return them as the product does."""
        return self._own.zones_of(vintage)

    def is_traceable(self, store: Store, lineage: Lineage) -> bool:
        """It always is, since it names only vintages, which are never removed."""
        return True
