"""Comparisons of models in the store, and their verdict in plain words."""

from dataclasses import dataclass

from eo_stats.core.errors import InputError, listing
from eo_stats.core.records import Metadata
from eo_stats.core.store import Store
from eo_stats.estimation.paired_scores import ACCURACY, SAVED
from eo_stats.estimation.table import TOTAL

_WORDS = {
    "en": (
        "No detectable difference between {best} and {other}",
        "{best} is better than {other}",
        "{}: its accuracy is {value} points higher (95 % interval: {ci_low} to {ci_high}).",
        "{}: the first is {value} points more accurate here, but the interval ({ci_low} to {ci_high}) holds 0.",
    ),
    "fr": (
        "Pas de différence décelable entre {best} et {other}",
        "{best} est meilleur que {other}",
        "{} : sa précision est supérieure de {value} points (intervalle à 95 % : {ci_low} à {ci_high}).",
        "{} : le premier gagne ici {value} points, mais l'intervalle ({ci_low} à {ci_high}) contient 0.",
    ),
}


@dataclass(frozen=True)
class Comparisons:
    """A product's comparisons, which never change once made."""

    store: Store
    product: str

    def all(self) -> list[Metadata]:
        """Return their records, the oldest first."""
        return self.store.entries(f"comparisons/{self.product}")

    def get(self, number: int) -> Metadata:
        """Return one that must exist."""
        records = {record["number"]: record for record in self.all()}
        if number not in records:
            raise InputError(f"There is no comparison {number}. Choose among: {listing(records)}.")
        return records[number]

    def add(self, record: Metadata) -> Metadata:
        """Record one, and return it with its number."""
        return record | {"number": self.store.append(f"comparisons/{self.product}", record)}


def score(
    record: Metadata, model: str, metric: str = ACCURACY, category: str = TOTAL, less: str = ""
) -> Metadata | None:
    """Return a model's score with its interval, or its difference from an earlier one."""
    wanted = {"model": model, "metric": metric, "category": category, "less": less}
    return next((row for row in record["scores"] if wanted.items() <= row.items()), None)


def difference(record: Metadata, model: str, other: str) -> Metadata:
    """Return by how much a model is more accurate than another, with the interval."""
    if row := score(record, model, less=other):
        return {key: row[key] for key in ("value", "ci_low", "ci_high")}
    turned = difference(record, other, model)
    return {"value": -turned["value"], "ci_low": -turned["ci_high"], "ci_high": -turned["ci_low"]}


def field_units(record: Metadata, model: str) -> float | None:
    """Return how many points or plots a model needs for the precision that the first one gets from the sample."""
    own, first = (score(record, label, SAVED) for label in (model, record["models"][0]["label"]))
    if not own or not first or first["value"] > 1 - 1e-9:
        return None
    return record["units"]["labelled"] * (1 - own["value"]) / (1 - first["value"])


def verdict(record: Metadata) -> dict[str, str]:
    """Return, in each language, how the most accurate model stands against each of the others."""
    accuracies = {
        row["model"]: row["value"]
        for row in record["scores"]
        if (row["metric"], row["category"], row["less"]) == (ACCURACY, TOTAL, "")
    }
    best, *others = sorted(accuracies, key=lambda label: -accuracies[label])
    texts = {}
    for language, (same, better, sure, unsure) in _WORDS.items():
        sentences = []
        for other in others:
            gap = difference(record, best, other)
            numbers = {
                key: f"{100 * value + 0.0:.1f}".replace(".", "," if language == "fr" else ".")
                for key, value in gap.items()
            }
            opening, sentence = (better, sure) if gap["ci_low"] > 0 else (same, unsure)
            sentences.append(sentence.format(opening.format(best=best, other=other), **numbers))
        texts[language] = " ".join(sentences)
    return texts
