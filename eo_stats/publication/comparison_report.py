"""The report of a comparison of models."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from eo_stats.core.languages import Names
from eo_stats.estimation.table import TOTAL
from eo_stats.publication.comparison_records import ComparisonFindings, field_units, score
from eo_stats.publication.draft import SIMULATED
from eo_stats.publication.html import write_pages

REPORT = "report.html"
SCORES = "scores.csv"
REVISIONS = "revisions.csv"


@dataclass(frozen=True)
class ComparisonWords:
    """How a product's comparisons are put in words.

    Attributes:
        units: What its sample is made of, as in `points`.
        accuracy: What its accuracy measures, in a sentence.
        overall: The title of each further metric of the whole sample.
        by_category: The title of each metric that is given by class or by stratum.
        unscored: Why a labelled unit may not be scored.
        disagreement: The caption of the picture of two models, with `%s` for the second and then the first.
    """

    units: Names
    accuracy: Names
    overall: Mapping[str, Names] = field(default_factory=dict)
    by_category: Mapping[str, Names] = field(default_factory=dict)
    unscored: Names = ("are in some model's training set", "ont servi à entraîner l'un des modèles")
    disagreement: Names = ("Where %s differs from %s.", "Où %s diffère de %s.")


def write_comparison(
    record: ComparisonFindings, pictures: dict[str, bytes], words: ComparisonWords, folder: Path, *, confidential: bool
) -> None:
    """Write the report: one HTML file in each language, which needs no network."""
    values = {
        "words": words,
        "record": record,
        "confidential": confidential,
        "pictures": pictures,
        "simulated": SIMULATED if record["simulated"] else None,
        "categories": list(dict.fromkeys(row["category"] for row in record["scores"] if row["category"] != TOTAL)),
        "score": partial(score, record),
        "field_units": partial(field_units, record),
    }
    write_pages("publication/templates/comparison.html", values, folder / REPORT)
