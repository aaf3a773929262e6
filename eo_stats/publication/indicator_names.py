"""The names of flags, units and columns, and the naming of a table's rows, in English and French."""

from collections.abc import Callable, Mapping

import pandas as pd

from eo_stats.core.languages import Names as Names
from eo_stats.core.languages import both
from eo_stats.estimation.table import TOTAL, UNMAPPED
from eo_stats.publication.quoting import too_uncertain as too_uncertain

NOT_SHOWN = ("Not shown by the imagery", "Non couvert par l'imagerie")

FLAGS: dict[str, Names] = {
    "good": ("good", "bonne"),
    "caution": ("caution", "prudence"),
    "unreliable": ("unreliable", "peu fiable"),
    "modelled": ("modelled", "modélisé"),
    "nowcast": ("nowcast", "reporté"),
    "synthetic": ("synthetic", "synthétique"),
    "map_count": ("map count", "compté sur la carte"),
    "provisional": ("provisional", "provisoire"),
    "undercount": ("undercount", "sous-compté"),
    "missing": ("missing", "manquant"),
    "suppressed": ("hidden", "secret"),
}
#: What each flag means.
QUALITIES: dict[str, Names] = {
    "good": both("CV up to 15 %", "CV jusqu'à 15 %"),
    "caution": both(
        "CV of 15 to 30 %, or units without a label or orchards that the sample may have missed could move it "
        "that much",
        "CV de 15 à 30 %, ou des unités sans réponse ou des vergers non vus par l'échantillon pourraient le "
        "déplacer d'autant",
    ),
    "unreliable": both(
        "CV above 30 % or an interval as wide, under 10 points, or a response under 70 %: quote the interval only",
        "CV supérieur à 30 % ou intervalle aussi large, moins de 10 points, ou moins de 70 % de réponses : "
        "ne citer que l'intervalle",
    ),
    "modelled": both(
        "Predicted by a model, as the zone has few sampled units: its error holds on average over zones, not for "
        "each. Above a CV of 30 %, quote the interval only",
        "Prédit par un modèle, faute d'unités observées dans la zone : son erreur vaut en moyenne sur les zones, "
        "pas pour chacune. Au-delà d'un CV de 30 %, ne citer que l'intervalle",
    ),
    "nowcast": both(
        "Carried from a labelled month, as this one has no labels: its error is a model's, and grows with the gap. "
        "Above a CV of 30 %, quote the interval only",
        "Reporté d'un mois observé, faute d'observations du mois : son erreur vient d'un modèle, et croît avec "
        "l'écart. Au-delà d'un CV de 30 %, ne citer que l'intervalle",
    ),
    "synthetic": both(
        "Predicted from the map, with too few points there for an error",
        "Prédit par la carte, avec trop peu de points pour en mesurer l'erreur",
    ),
    "map_count": both(
        "Counted on the map, with no sample: its error is unknown",
        "Compté sur la carte, sans échantillon : erreur inconnue",
    ),
    "provisional": both(
        "Counted on the map, as the month has no labels: its error is unknown",
        "Compté sur la carte, faute d'observations du mois : erreur inconnue",
    ),
    "undercount": both(
        "Counted on the map, without the hedgerow orchards, whose trees cannot be told apart: too low",
        "Compté sur la carte, sans les haies fruitières, dont les arbres ne se distinguent pas : sous-estimé",
    ),
    "missing": ("Unknown", "Inconnu"),
    "suppressed": ("Hidden for statistical confidentiality", "Secret statistique"),
}
#: What may be quoted of a row.
QUOTES: dict[str, Names] = {
    "figure": ("the figure, with its interval", "le chiffre, avec son intervalle"),
    "indicative": ("the figure, as indicative only", "le chiffre, à titre indicatif"),
    "interval": ("the interval alone", "l'intervalle seul"),
    "nothing": ("nothing", "rien"),
}
#: Why a row is hidden from the public.
SUPPRESSIONS: dict[str, Names] = {
    "primary": ("primary", "secret primaire"),
    "secondary": ("secondary", "secret secondaire"),
    "linked": ("linked", "lié à un chiffre sous secret"),
    "inherited": ("inherited", "hérité de la prise de vue précédente"),
    "withdrawn": ("withdrawn", "retiré"),
}
DATA: dict[str, Names] = {"observed": ("observed", "observées"), "simulated": ("simulated", "simulées")}
#: The units of the table's values.
STORED_UNITS: dict[str, Names] = {
    "ha": ("ha", "ha"),
    "trees": ("trees", "arbres"),
    "trees/ha": ("trees/ha", "arbres/ha"),
    "parcels": ("parcels", "parcelles"),
    "ha/year": ("ha/year", "ha/an"),
    "ratio": ("ratio", "proportion"),
    "1/year": ("1/year", "proportion par an"),
}
#: Those of a page, where shares are percentages.
UNITS: dict[str, Names] = STORED_UNITS | {"ratio": ("%", "%"), "1/year": ("% a year", "% par an")}
#: Other levels are shown as their users name them.
LEVELS: dict[str, Names] = {
    "territory": ("territory", "territoire"),
    "region": ("region", "région"),
    "departement": ("département", "département"),
    "part": ("part", "territoire composant"),
    "epci": ("EPCI", "EPCI"),
}
SENSORS: dict[str, Names] = {"aerial": ("aerial", "photographie aérienne")}
COLUMN_NAMES: dict[str, Names] = {
    "level": ("Level", "Niveau"),
    "territory": ("Code", "Code"),
    "territory_name": ("Name", "Nom"),
    "period": ("Period", "Période"),
    "since": ("Since", "Depuis"),
    "reference_month": ("Reference month", "Mois de référence"),
    "indicator": ("Indicator", "Indicateur"),
    "category": ("Category", "Catégorie"),
    "label_fr": ("French label", "Libellé"),
    "label_en": ("English label", "Libellé anglais"),
    "unit": ("Unit", "Unité"),
    "value": ("Value", "Valeur"),
    "se": ("Standard error", "Écart-type"),
    "ci_low": ("Lower bound (95 %)", "Borne inférieure (95 %)"),
    "ci_high": ("Upper bound (95 %)", "Borne supérieure (95 %)"),
    "cv": ("Coefficient of variation", "Coefficient de variation"),
    "n": ("Labelled units", "Unités observées"),
    "n_category": ("Of which in the category", "Dont dans la catégorie"),
    "map_count": ("Map count", "Comptage sur la carte"),
    "quality": ("Quality", "Qualité"),
    "quote": ("What may be quoted", "À citer"),
    "method": ("Method", "Méthode"),
    "data": ("Data", "Données"),
    "suppression": ("Statistical confidentiality", "Secret statistique"),
    "value_before": ("Earlier value", "Valeur précédente"),
    "ci_low_before": ("Earlier lower bound", "Borne inférieure précédente"),
    "ci_high_before": ("Earlier upper bound", "Borne supérieure précédente"),
    "revision": ("Revision", "Révision"),
}


def with_labels(
    table: pd.DataFrame, indicators: Mapping[str, Names], category_names: Callable[[str, str], Names]
) -> pd.DataFrame:
    """Fill in `label_en` and `label_fr`: the category's name, or the indicator's where it has no categories.

    Args:
        table: An indicator table.
        indicators: The names of its indicators.
        category_names: Gives the names of a category, from its indicator and its code.
    """

    def names(indicator: str, category: str) -> Names:
        if category == TOTAL:
            return indicators[indicator]
        return NOT_SHOWN if category == UNMAPPED else category_names(indicator, category)

    grouped = table.groupby(["indicator", "category"])
    labels = pd.DataFrame([names(*key) for key in grouped.size().index]).to_numpy()[grouped.ngroup()]
    return table.assign(label_en=labels[:, 0], label_fr=labels[:, 1])
