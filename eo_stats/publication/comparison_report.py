"""The report of a comparison of models."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from eo_stats.estimation.table import TOTAL
from eo_stats.publication.comparison_records import ComparisonFindings, field_units, score
from eo_stats.publication.draft import SIMULATED
from eo_stats.publication.html import render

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

    units: str
    accuracy: str
    overall: Mapping[str, str] = field(default_factory=dict)
    by_category: Mapping[str, str] = field(default_factory=dict)
    unscored: str = "are in some model's training set"
    disagreement: str = "Where %s differs from %s."


def render_comparison(record: ComparisonFindings, pictures: dict[str, bytes], words: ComparisonWords) -> str:
    """Return the report: one HTML file that needs no network."""
    return render(
        "publication/templates/comparison.html",
        words=words,
        record=record,
        pictures=pictures,
        simulated=SIMULATED if record["simulated"] else None,
        categories=list(dict.fromkeys(row["category"] for row in record["scores"] if row["category"] != TOTAL)),
        score=lambda *keys, **more: score(record, *keys, **more),
        field_units=lambda model: field_units(record, model),
    )
