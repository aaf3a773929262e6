"""The names of land-use indicators and categories, in English and French."""

import pandas as pd

from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.publication.indicator_names import Names, with_labels

_BALANCES = {
    "gain": ("Gain", "Gain"),
    "loss": ("Loss", "Perte"),
    "net_change": ("Net change", "Solde"),
    "relative_change": ("Relative change", "Évolution relative"),
}
_ALERTS = {
    "artificialisation": ("Artificialisation in the alerts", "Artificialisation dans les alertes"),
    "forest_loss": ("Forest loss in the alerts", "Perte de forêt dans les alertes"),
    "new_water": ("New water in the alerts", "Nouvelles eaux dans les alertes"),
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
    "alerted_change": ("Change found in the alerts", "Changement constaté dans les alertes"),
    "average_area": ("Area, three-year average", "Superficie, moyenne sur trois ans"),
    "average_area_group": ("Area by group, three-year average", "Superficie par groupe, moyenne sur trois ans"),
    "average_water_extent": ("Water extent, three-year average", "Étendue des eaux, moyenne sur trois ans"),
    "net_forest_loss": ("Net forest loss", "Perte nette de forêt"),
}


def _crossed(firsts: dict[str, Names], mark: str, seconds: dict[str, Names], joint: str) -> dict[str, Names]:
    return {
        first + mark + second: (one[0] + joint + other[0], one[1] + joint + other[1])
        for first, one in firsts.items()
        for second, other in seconds.items()
    }


def with_class_names(table: pd.DataFrame, nomenclature: Nomenclature, uses: Nomenclature | None = None) -> pd.DataFrame:
    """Fill in the names of a land-use table's categories."""
    classes = {own.code: (own.label_en, own.label_fr) for own in nomenclature.classes}
    groups = {own.code: (own.label_en, own.label_fr) for own in nomenclature.groups}
    by_use = {own.code: (own.label_en, own.label_fr) for own in uses.classes} if uses else {}
    categories = {name: groups for name in INDICATORS if name.endswith("_group")} | {"use_area": by_use}
    categories["alerted_change"] = _ALERTS
    for indicator, mark, others, joint in (("flow", ">", classes, " → "), ("cover_by_use", "|", by_use, ", ")):
        if (table["indicator"] == indicator).any():
            categories[indicator] = _crossed(classes, mark, others, joint)
    return with_labels(table, INDICATORS, lambda indicator, category: categories.get(indicator, classes)[category])
