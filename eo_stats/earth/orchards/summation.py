"""How the orchard figures of several territories add up."""

from typing import Any

from eo_stats.earth.views.map_summation import MapSummation
from eo_stats.publication.records import Lineage
from eo_stats.publication.summation import Beside, Weight
from eo_stats.publication.vintages import Vintage


class OrchardSummation(MapSummation):
    """Trees and areas add up, and a density is weighted by its area."""

    by_interval = True
    ratios = ("density", "density_by_species")
    sparse = (
        *("trees_by_species", "area_by_species", "density_by_species"),
        *("trees_by_density", "area_by_density", "hedgerow_area"),
    )

    def code_lists(self, vintage: Vintage) -> dict[str, Any]:
        """Return the limits of the density classes."""
        return {"orchards.density_classes": vintage.full_lineage()["settings"].get("density_classes")}

    def weight(self, indicator: str, beside: Beside, lineage: Lineage) -> Weight:
        """Return the area that the trees were counted on, which in a map count leaves out the hedgerows."""
        breakdown = indicator.removeprefix("density")
        trees = beside.of(f"trees{breakdown}")
        area = beside.of(f"area{breakdown}")
        density = beside.rows["value"]
        counted = (trees / density).where(density > 0, area.where(density.notna() | trees.isna(), 0))
        return counted, beside.of(f"area{breakdown}", column="se")
