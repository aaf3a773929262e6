"""Comparisons of models in the store, and their verdict in plain words."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

from eo_stats.core.errors import InputError, listing
from eo_stats.core.languages import LANGUAGES, Names, both, pick
from eo_stats.core.store import Output, Store
from eo_stats.estimation.paired_scores import ACCURACY, SAVED
from eo_stats.estimation.table import TOTAL


class Difference(TypedDict):
    """A figure with its 95 % interval."""

    value: float
    ci_low: float
    ci_high: float


class ScoreRow(Difference):
    """A model's score or, if `less` names a baseline model, its difference from that one's."""

    model: str
    less: str
    metric: str
    category: str
    quote: NotRequired[str]


class Revised(TypedDict):
    """What a model would do to the published figures.

    Attributes:
        figures: How many have a standard error.
        beyond_one_se: How many would move by more than it.
        largest_in_se: The largest move, in standard errors.
        rows: The moves of the headline figures.
    """

    figures: int
    beyond_one_se: int
    largest_in_se: float
    rows: list[dict[str, Any]]


class ComparedModel(TypedDict):
    """One model of a comparison. `revised` is None if its training set holds units of the sample."""

    label: str
    run_id: str
    architecture: str
    seconds_per_km2: float | None
    device: str
    revised: Revised | None


class ComparisonFindings(TypedDict):
    """What a comparison found.

    Attributes:
        name: The workspace's.
        compared: The time.
        dag_run: The run's name in Airflow.
        sample: The sample's version.
        vintage: The number of the month's current vintage, if it has one.
        units: How many are `labelled`, and how many of those are `scored`.
        classes: The names of each category whose code is not its name. Earlier releases kept the English alone.
        verdict: In words, by language.
    """

    product: str
    period: str
    name: str
    simulated: bool
    compared: str
    dag_run: str
    sample: int
    vintage: int | None
    units: dict[str, int]
    classes: dict[str, Names]
    models: list[ComparedModel]
    scores: list[ScoreRow]
    verdict: dict[str, str]


class ComparisonFiles(TypedDict):
    """A comparison's run in MLflow, and the names of its files."""

    run_id: str
    files: list[str]


class ComparisonRecord(ComparisonFindings, ComparisonFiles):
    """A comparison in the store, with the folder of its files."""

    folder: str
    number: int


@dataclass(frozen=True)
class Comparisons:
    """A product's comparisons, which never change once made."""

    store: Store
    product: str

    def all(self) -> list[ComparisonRecord]:
        """Return their records, the oldest first."""
        return self.store.entries(f"comparisons/{self.product}", ComparisonRecord)

    def get(self, number: int) -> ComparisonRecord:
        """Return one that must exist."""
        records = {record["number"]: record for record in self.all()}
        if number not in records:
            raise InputError(f"There is no comparison {number}. Choose among: {listing(records)}.")
        return records[number]

    def add(self, findings: ComparisonFindings, files: Output[ComparisonFiles]) -> ComparisonRecord:
        """Record one, and return it with its number."""
        record = {**findings, **files.metadata, "folder": files.key}
        return self.get(self.store.append(f"comparisons/{self.product}", record))


def score(
    record: ComparisonFindings, model: str, metric: str = ACCURACY, category: str = TOTAL, less: str = ""
) -> ScoreRow | None:
    """Return a model's score with its interval, or its difference from an earlier one."""
    wanted = {"model": model, "metric": metric, "category": category, "less": less}
    return next((row for row in record["scores"] if wanted.items() <= row.items()), None)


def difference(record: ComparisonFindings, model: str, other: str) -> Difference:
    """Return by how much a model is more accurate than another, with the interval."""
    if row := score(record, model, less=other):
        return {"value": row["value"], "ci_low": row["ci_low"], "ci_high": row["ci_high"]}
    turned = difference(record, other, model)
    return {"value": -turned["value"], "ci_low": -turned["ci_high"], "ci_high": -turned["ci_low"]}


def field_units(record: ComparisonFindings, model: str) -> float | None:
    """Return how many points or plots a model needs for the precision that the first one gets from the sample."""
    own, first = (score(record, label, SAVED) for label in (model, record["models"][0]["label"]))
    if not own or not first or first["value"] > 1 - 1e-9:
        return None
    return record["units"]["labelled"] * (1 - own["value"]) / (1 - first["value"])


def verdict(record: ComparisonFindings) -> dict[str, str]:
    """Return, in each language, how the most accurate model stands against each of the others."""
    accuracies = {
        row["model"]: row["value"]
        for row in record["scores"]
        if (row["metric"], row["category"], row["less"]) == (ACCURACY, TOTAL, "")
    }
    best, *others = sorted(accuracies, key=lambda label: -accuracies[label])
    sentences = [_against(record, best, other) for other in others]
    return {language: " ".join(pick(names, language) for names in sentences) for language in LANGUAGES}


def _against(record: ComparisonFindings, best: str, other: str) -> Names:
    gap = difference(record, best, other)
    points = {key: f"{100 * cast(float, value):z.1f}" for key, value in gap.items()}
    values = {key: (text, text.replace(".", ",")) for key, text in points.items()} | {"best": best, "other": other}
    if gap["ci_low"] > 0:
        return both(
            "{best} is better than {other}: its accuracy is {value} points higher (95 % interval: {ci_low} to "
            "{ci_high}).",
            "{best} est meilleur que {other} : sa précision est supérieure de {value} points (intervalle à 95 % : "
            "{ci_low} à {ci_high}).",
            **values,
        )
    return both(
        "No detectable difference between {best} and {other}: the first is {value} points more accurate here, but the "
        "interval ({ci_low} to {ci_high}) holds 0.",
        "Pas de différence décelable entre {best} et {other} : le premier gagne ici {value} points, mais l'intervalle "
        "({ci_low} à {ci_high}) contient 0.",
        **values,
    )
