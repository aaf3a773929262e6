"""The orchards' side of their vintages."""

from functools import lru_cache
from typing import Any, ClassVar

import cv2
import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core.languages import both
from eo_stats.core.parquet import read_frame
from eo_stats.core.store import Store
from eo_stats.earth.orchards.delineation.outlining import CROWNS, HEDGEROW, NOT_SEEN
from eo_stats.earth.orchards.names import INDICATORS
from eo_stats.earth.orchards.predict import TREES
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.views.map_presentation import MapPresentation, whole_pixels
from eo_stats.publication.draft import Draft, Subject
from eo_stats.publication.vintages import Vintage

SUBJECT = Subject(
    product="orchards",
    title="Orchards",
    names=("Orchards", "Vergers"),
    indicators=INDICATORS,
    headline=("trees", "area", "density"),
    by_zone=("trees", "area", "density", "trees_by_species", "area_by_species"),
    protected=True,
)
_BY_SPECIES = both("By species", "Par espèce")
_BY_DENSITY = both("By density class", "Par classe de densité")


class OrchardPresentation(MapPresentation):
    """Trees and areas, on the imagery."""

    template = "earth/orchards/report.html"
    findings_names = ("Trees and orchards", "Arbres et vergers")
    outlined = ("orchards", "canopy")
    marks: ClassVar = {
        CROWNS: ("#ffd23f", both("Orchard", "Verger")),
        HEDGEROW: ("#ff6b35", both("Hedgerow orchard", "Verger en haie fruitière")),
        NOT_SEEN: ("#4cc9f0", both("Declared, but no planting seen", "Déclaré, mais sans plantation visible")),
    }
    listed: ClassVar = {
        _BY_SPECIES: ("area_by_species", "trees_by_species", "density_by_species"),
        _BY_DENSITY: ("area_by_density", "trees_by_density"),
        both("Other areas, counted on the map", "Autres superficies, comptées sur la carte"): (
            "hedgerow_area",
            "planted_area",
            "grubbed_area",
        ),
    }
    notes: ClassVar = {
        _BY_SPECIES: both(
            "The species is the one declared for the parcel.", "L'espèce est celle déclarée pour la parcelle."
        ),
        _BY_DENSITY: both(
            "An orchard's class is that of its detected trees.",
            "La classe d'un verger est celle de ses arbres détectés.",
        ),
    }

    def findings(self, plan: Plan, vintage: Vintage, box: GeoBox) -> np.ndarray:
        """Return a dot for each tree, under the orchards' outlines."""
        canvas = np.zeros((*box.shape, 4), np.uint8)
        trees = whole_pixels(_trees(vintage.store, vintage.lineage["map"]), box)
        cols, rows = trees[((trees >= 0) & (trees < box.shape[::-1])).all(1)].T
        canvas[rows, cols] = 255
        side = int(np.clip(1.2 / abs(box.affine.a), 1, 5))
        return self.with_outlines(cv2.dilate(canvas, np.ones((side, side), np.uint8)), vintage, box)

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Add the report's words."""
        words = {
            "heading": both("Number of trees", "Nombre d'arbres"),
            "count_heading": both("Detected", "Détectés"),
            "units": both("plots", "placettes"),
        }
        return super().report_values(draft) | words


@lru_cache(maxsize=2)
def _trees(store: Store, key: str) -> np.ndarray:
    return read_frame(store, f"{key}/{TREES}", ["x", "y"]).to_numpy()
