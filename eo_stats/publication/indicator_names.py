"""The names of quality flags, and the naming of a table's rows, in English and French."""

from collections.abc import Callable, Mapping

import pandas as pd

from eo_stats.estimation.table import TOTAL, UNMAPPED
from eo_stats.publication.quoting import too_uncertain as too_uncertain

Names = tuple[str, str]
NOT_SHOWN = ("Not shown by the imagery", "Non couvert par l'imagerie")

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
    "nowcast": (
        "Carried from a labelled month, as this one has no labels: its error is a model's, and grows with the gap",
        "Reporté d'un mois observé, faute d'observations du mois : son erreur vient d'un modèle, et croît avec l'écart",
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
