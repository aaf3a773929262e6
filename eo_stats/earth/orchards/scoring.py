"""Comparing tree detectors."""

from collections.abc import Sequence

import numpy as np

from eo_stats.core.errors import DesignError
from eo_stats.core.languages import Names, both
from eo_stats.earth.orchards.names import STRATA
from eo_stats.earth.orchards.orchard_map import OrchardMap
from eo_stats.earth.orchards.plot_totals import AUXILIARIES
from eo_stats.earth.tiles.map_scoring import MapScoring, plan_of
from eo_stats.earth.views.previews import disagreement_picture, pixels_for
from eo_stats.estimation.design import Design
from eo_stats.estimation.paired_scores import count_scores
from eo_stats.pipeline.scoring import Candidate, Scored, require_enough
from eo_stats.publication.comparison_report import ComparisonWords

# Two detectors disagree on a square of this many metres from this many trees.
_SQUARE = 20
_TREES_APART = 2


class OrchardScoring(MapScoring):
    """Scores each detector's counts on the sample's plots."""

    words = ComparisonWords(
        units=both("plots", "placettes"),
        accuracy=both(
            "1 less the absolute errors of the plots' counts, over their trees.",
            "1 moins les erreurs absolues de comptage des placettes, rapportées à leur nombre d'arbres.",
        ),
        overall={"detected_over_counted": both("Detected over counted trees", "Arbres détectés sur arbres comptés")},
        by_category={"accuracy": both("Accuracy by stratum", "Précision par strate")},
        unscored=both("lie in some model's training region", "sont dans la zone d'entraînement de l'un des modèles"),
        disagreement=(
            "Squares in which %s finds more orchard trees than %s are red, and those with fewer blue.",
            "Les carreaux où %s trouve plus d'arbres de verger que %s sont en rouge, et ceux où il en trouve moins en "
            "bleu.",
        ),
    )

    def category_names(self, candidate: Candidate) -> dict[str, Names]:
        """Return the names of the kinds of strata."""
        return STRATA

    def score(self, candidates: Sequence[Candidate]) -> Scored:
        """Return the accuracy of the counts, and the variance that each detector saves."""
        units = candidates[0].units.dropna(subset="counted")
        design = Design.of(units, candidates[0].sample.strata, keep_lonely=True)
        used = self.outside_training(candidates, units.index)
        require_enough(used)
        counted = units["counted"].to_numpy()
        if not counted @ used:
            raise DesignError("The counted plots hold no tree, so detectors cannot be compared on them. Count more.")
        kinds = units["stratum"].str.rpartition(": ")[2].to_numpy()
        detected = [candidate.units.loc[units.index, AUXILIARIES].to_numpy(float) for candidate in candidates]
        return Scored(design, used, [count_scores(design, counted, own, used, kinds) for own in detected])

    def disagreement(self, first: Candidate, second: Candidate) -> bytes:
        """Return a PNG in which red is more trees than the first detector finds, and blue is fewer."""
        plan = plan_of(first)
        box = pixels_for(plan, plan.outline.bounds)
        side = max(round(_SQUARE / abs(box.affine.a)), 1)
        counts = []
        for found in (OrchardMap(plan, own.merged_key) for own in (first, second)):
            cols, rows = ~box.affine @ tuple(found.places[found.owner >= 0].T)
            counts.append(np.histogram2d(rows, cols, [np.arange(0, size + side, side) for size in box.shape])[0])
        more = counts[1] - counts[0]
        apart = (np.sign(more) * (np.abs(more) >= _TREES_APART)).repeat(side, 0).repeat(side, 1)
        return disagreement_picture(plan, first.merged_key, box, apart[: box.height, : box.width])
