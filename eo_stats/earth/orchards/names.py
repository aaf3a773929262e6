"""The names of orchard indicators and categories, in English and French."""

import pandas as pd

from eo_stats.earth.orchards.delineation.declared import SPECIES
from eo_stats.publication.indicator_names import NOT_SHOWN, Names, with_labels

INDICATORS: dict[str, Names] = {
    "trees": ("Trees", "Arbres"),
    "area": ("Area", "Superficie"),
    "density": ("Density", "Densité"),
    "trees_by_species": ("Trees by species", "Arbres par espèce"),
    "area_by_species": ("Area by species", "Superficie par espèce"),
    "density_by_species": ("Density by species", "Densité par espèce"),
    "trees_by_density": ("Trees by density class", "Arbres par classe de densité"),
    "area_by_density": ("Area by density class", "Superficie par classe de densité"),
    "hedgerow_area": ("Hedgerow orchards", "Vergers en haie fruitière"),
    "planted_area": ("Planted", "Plantations"),
    "grubbed_area": ("Grubbed", "Arrachages"),
}
#: The kinds of strata of the sample of plots.
STRATA: dict[str, Names] = {
    "annotated": ("Annotated for training", "Annotées pour l'entraînement"),
    "uncounted orchards": ("Uncounted orchards", "Vergers non comptés"),
    "dense": ("Dense", "Denses"),
    "sparse": ("Sparse", "Peu denses"),
    "other trees": ("Other trees", "Autres arbres"),
    "unmapped": NOT_SHOWN,
    "none": ("No detection", "Sans détection"),
    "other": ("Pooled strata", "Strates regroupées"),
}


def _density_names(category: str) -> Names:
    if category in ("hedgerow", "unknown"):
        return ("Hedgerow", "Haie fruitière") if category == "hedgerow" else ("Not measured", "Non mesurée")
    english = category.replace("_", " ")
    french = english.replace("under", "moins de").replace(" to ", " à ").replace("and over", "et plus")
    return f"{english.capitalize()} trees/ha", f"{french.capitalize()} arbres/ha"


def with_orchard_names(table: pd.DataFrame) -> pd.DataFrame:
    """Fill in the names of an orchards table's categories."""

    def names(indicator: str, category: str) -> Names:
        if indicator.endswith("_by_species"):
            return SPECIES.get(category, (category, category))
        return _density_names(category)

    return with_labels(table, INDICATORS, names)
