"""The cadastre check's side of its vintages."""

from typing import Any, ClassVar

import pandas as pd

from eo_stats.earth.cadastre.matching import NOT_SEEN, OUTSIDE, UNRECORDED
from eo_stats.earth.cadastre.names import FINDINGS, INDICATORS
from eo_stats.earth.geo.crs import LONLAT
from eo_stats.earth.views.map_presentation import MOST_ZONES, MapPresentation
from eo_stats.publication.draft import Draft, Subject
from eo_stats.publication.html import plain_records

SUBJECT = Subject(
    product="cadastre",
    title="Cadastre check",
    names=("Cadastre", "Cadastre"),
    indicators=INDICATORS,
    headline=("parcels",),
    by_zone=("parcels", "built_area", "new_built_area"),
    protected=True,
    french_title="Contrôle du cadastre",
)
_COLOURS = {UNRECORDED: "#ff2d55", OUTSIDE: "#ffd23f", NOT_SEEN: "#4cc9f0"}


class CadastrePresentation(MapPresentation):
    """Parcels and places to check, on the imagery."""

    template = "earth/cadastre/report.html"
    findings_names = ("Places to check", "Lieux à vérifier")
    outlined = ("checks", "finding")
    marks: ClassVar = {finding: (colour, FINDINGS[finding]) for finding, colour in _COLOURS.items()}
    listed: ClassVar = {INDICATORS["built_area"]: ("built_area", "new_built_area")}

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Add the first places to check."""
        own = {"count_heading": INDICATORS["parcels"], "checks": _checks(draft), "findings": FINDINGS}
        return super().report_values(draft) | own


def _checks(draft: Draft) -> list[dict[str, Any]]:
    """Return the first of the places to check in the field, with their position in degrees."""
    if "checks" not in draft.layers:
        return []
    first = draft.layers["checks"].head(MOST_ZONES)
    representative_points = first.representative_point().to_crs(LONLAT)
    return plain_records(pd.DataFrame(first).assign(lon=representative_points.x, lat=representative_points.y))
