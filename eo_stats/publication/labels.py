"""The names of indicators and categories, in English and French."""

import pandas as pd

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.estimation.table import MODELLED, TOTAL, UNMAPPED, UNRELIABLE
from eo_stats.structures.parcels import SPECIES

Names = tuple[str, str]
_LARGEST_CV = 0.30

_BALANCES = {
    "gain": ("Gain", "Gain"),
    "loss": ("Loss", "Perte"),
    "net_change": ("Net change", "Solde"),
    "relative_change": ("Relative change", "Évolution relative"),
}
INDICATORS: dict[str, Names] = {
    "area": ("Area", "Superficie"),
    "area_group": ("Area by group", "Superficie par groupe"),
    "use_area": ("Area by use", "Superficie par usage"),
    "cover_by_use": ("Area by cover and use", "Superficie par occupation et usage"),
    "overall_accuracy": ("Overall accuracy", "Précision globale"),
    "users_accuracy": ("User's accuracy", "Précision de l'utilisateur"),
    "producers_accuracy": ("Producer's accuracy", "Précision du producteur"),
    "forest_share": ("Forest share of land", "Part des forêts dans les terres"),
    "water_extent": ("Water extent", "Étendue des eaux"),
    "flow": ("Flow", "Flux"),
    "changed": ("Area that changed class", "Superficie ayant changé de classe"),
    **_BALANCES,
    **{f"{key}_group": (f"{english} by group", f"{french} par groupe") for key, (english, french) in _BALANCES.items()},
    "artificialisation": ("Gross artificialisation", "Artificialisation brute"),
    "net_artificialisation": ("Net artificialisation", "Artificialisation nette"),
    "land_consumption_rate": ("Land consumption rate", "Taux de consommation d'espace"),
    "land_consumption_to_population": (
        "Land consumption over population growth",
        "Consommation d'espace rapportée à la croissance démographique",
    ),
    "net_forest_loss": ("Net forest loss", "Perte nette de forêt"),
    "trees": ("Trees", "Arbres"),
    "density": ("Density", "Densité"),
    "trees_by_species": ("Trees by species", "Arbres par espèce"),
    "area_by_species": ("Area by species", "Superficie par espèce"),
    "density_by_species": ("Density by species", "Densité par espèce"),
    "trees_by_density": ("Trees by density class", "Arbres par classe de densité"),
    "area_by_density": ("Area by density class", "Superficie par classe de densité"),
    "hedgerow_area": ("Hedgerow orchards", "Vergers en haie fruitière"),
    "planted_area": ("Planted", "Plantations"),
    "grubbed_area": ("Grubbed", "Arrachages"),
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
    "no_imagery": ("Not shown by the imagery", "Non couvert par l'imagerie"),
}
QUALITIES: dict[str, Names] = {
    "good": ("CV up to 15 %", "CV jusqu'à 15 %"),
    "caution": (
        "CV of 15 to 30 %, or units without a label or orchards that the sample may have missed could move it "
        "that much",
        "CV de 15 à 30 %, ou des unités sans réponse ou des vergers non vus par l'échantillon pourraient le "
        "déplacer d'autant",
    ),
    "unreliable": (
        "CV above 30 % or an interval as wide, under 10 points, or a response under 70 %: quote the interval only",
        "CV supérieur à 30 % ou intervalle aussi large, moins de 10 points, ou moins de 70 % de réponses : "
        "ne citer que l'intervalle",
    ),
    "modelled": (
        "Predicted by a model, as the zone has few sampled units: its error holds on average over zones, not for each",
        "Prédit par un modèle, faute d'unités observées dans la zone : son erreur vaut en moyenne sur les zones, "
        "pas pour chacune",
    ),
    "synthetic": (
        "Predicted from the map, with too few points there for an error",
        "Prédit par la carte, sans assez de points pour une erreur",
    ),
    "map_count": (
        "Counted on the map, with no sample: its error is unknown",
        "Compté sur la carte, sans échantillon : erreur inconnue",
    ),
    "provisional": (
        "Counted on the map, as the month has no labels: its error is unknown",
        "Compté sur la carte, faute d'observations du mois : erreur inconnue",
    ),
    "undercount": (
        "Counted on the map, without the hedgerow orchards, whose trees cannot be told apart: too low",
        "Compté sur la carte, sans les haies fruitières, dont les arbres ne se distinguent pas : trop bas",
    ),
    "missing": ("Unknown", "Inconnu"),
    "suppressed": ("Hidden for statistical confidentiality", "Secret statistique"),
}


def too_uncertain(quality: str, cv: float | None) -> bool:
    """Tell whether a figure should be quoted by its interval alone."""
    return quality == UNRELIABLE or (quality == MODELLED and not (cv is not None and cv <= _LARGEST_CV))


def _density_names(category: str) -> Names:
    if category in ("hedgerow", "unknown"):
        return ("Hedgerow", "Haie fruitière") if category == "hedgerow" else ("Not measured", "Non mesurée")
    english = category.replace("_", " ")
    french = english.replace("under", "moins de").replace(" to ", " à ").replace("and over", "et plus")
    return f"{english.capitalize()} trees/ha", f"{french.capitalize()} arbres/ha"


def _crossed(firsts: dict[str, Names], mark: str, seconds: dict[str, Names], joint: str) -> dict[str, Names]:
    return {
        first + mark + second: (one[0] + joint + other[0], one[1] + joint + other[1])
        for first, one in firsts.items()
        for second, other in seconds.items()
    }


def with_labels(
    table: pd.DataFrame, nomenclature: Nomenclature | None, uses: Nomenclature | None = None
) -> pd.DataFrame:
    """Fill in `label_en` and `label_fr`: the category's name, or the indicator's where it has no categories."""
    classes = {c.code: (c.label_en, c.label_fr) for c in nomenclature.classes} if nomenclature else {}
    groups = {g.code: (g.label_en, g.label_fr) for g in nomenclature.groups} if nomenclature else {}
    by_use = {u.code: (u.label_en, u.label_fr) for u in uses.classes} if uses else {}
    crossings = {
        indicator: _crossed(classes, mark, others, joint)
        for indicator, mark, others, joint in (("flow", ">", classes, " → "), ("cover_by_use", "|", by_use, ", "))
        if (table["indicator"] == indicator).any()
    }

    def names(indicator: str, category: str) -> Names:
        if category in (TOTAL, UNMAPPED):
            return INDICATORS[indicator] if category == TOTAL else FINDINGS["no_imagery"]
        if indicator.endswith("_by_species"):
            return SPECIES.get(category, (category, category))
        if indicator.endswith("_by_density"):
            return _density_names(category)
        if indicator in ("parcels", "built_area"):
            return FINDINGS[category]
        if indicator in crossings:
            return crossings[indicator][category]
        return (groups if indicator.endswith("_group") else by_use if indicator == "use_area" else classes)[category]

    grouped = table.groupby(["indicator", "category"])
    labels = pd.DataFrame([names(*key) for key in grouped.size().index]).to_numpy()[grouped.ngroup()]
    return table.assign(label_en=labels[:, 0], label_fr=labels[:, 1])
