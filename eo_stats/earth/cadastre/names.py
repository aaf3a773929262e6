"""The names of the cadastre check's indicators and findings, in English and French."""

import pandas as pd

from eo_stats.publication.indicator_names import NOT_SHOWN, Names, with_labels

INDICATORS: dict[str, Names] = {
    "parcels": ("Parcels", "Parcelles"),
    "built_area": ("Built area", "Surface bâtie"),
    "new_built_area": ("Newly built area", "Surface nouvellement bâtie"),
}
#: A parcel's status, and what a place to check shows.
FINDINGS: dict[str, Names] = {
    "consistent": ("Consistent", "Conforme"),
    "built_unrecorded": ("Built but unrecorded", "Bâti non cadastré"),
    "recorded_not_seen": ("Recorded but not seen", "Bâti cadastré non vu"),
    "outside_parcels": ("Built outside any parcel", "Bâti hors parcelle"),
    "no_imagery": NOT_SHOWN,
}


def with_finding_names(table: pd.DataFrame) -> pd.DataFrame:
    """Fill in the names of a cadastre table's categories."""
    return with_labels(table, INDICATORS, lambda _, category: FINDINGS[category])
