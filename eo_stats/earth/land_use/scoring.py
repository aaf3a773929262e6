"""Comparing land-cover maps: those of models, and those from elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eo_stats.core.languages import Names, both
from eo_stats.core.workspace import Workspace
from eo_stats.earth.geo.raster_files import CLASS_RASTER_SUFFIXES
from eo_stats.earth.land_use.classes import land_settings, nomenclature_of
from eo_stats.earth.land_use.estimators import PROBABILITY_PREFIX, Survey
from eo_stats.earth.land_use.label_layers import layer_inputs
from eo_stats.earth.land_use.presentation import class_values
from eo_stats.earth.land_use.settings import LandUseSettings
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.task import SEGMENTATION
from eo_stats.earth.settings import TrainingLabels
from eo_stats.earth.tiles.map_scoring import MapScoring, plan_of
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.views.previews import disagreement_picture, pixels_for
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.paired_scores import map_scores
from eo_stats.estimation.table import UNMAPPED
from eo_stats.ml.card import CARD_FILE
from eo_stats.pipeline.records import ModelRecord
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.scoring import Candidate, Scored, require_enough
from eo_stats.publication.comparison_report import ComparisonWords

MAP_SUFFIXES = (*CLASS_RASTER_SUFFIXES, ".vrt", ".gpkg", ".shp", ".geojson", ".parquet")


class LandUseScoring(MapScoring):
    """Scores each map's classes at the sample's points."""

    words = ComparisonWords(
        units=both("points", "points"),
        accuracy=both(
            "The share of the area that has the right class. What a map leaves without a class counts as wrong.",
            "La part de la superficie qui a la bonne classe. Ce qu'une carte laisse sans classe compte comme faux.",
        ),
        by_category={
            "users_accuracy": both("User's accuracy by class", "Précision de l'utilisateur par classe"),
            "producers_accuracy": both("Producer's accuracy by class", "Précision du producteur par classe"),
            "variance_saved": both("Variance saved by class", "Variance économisée par classe"),
        },
        unscored=both(
            "lie in some model's training region, or have no imagery",
            "sont dans la zone d'entraînement de l'un des modèles, ou sans imagerie",
        ),
        disagreement=("In red, %s gives another class than %s.", "En rouge, %s donne une autre classe que %s."),
    )

    def score(self, candidates: Sequence[Candidate]) -> Scored:
        """Return the accuracies, and the variance that each map's probabilities save."""
        first = candidates[0]
        units, design = Survey(first.units, first.sample.strata).labelled(1, "ref_class")
        tables = [candidate.units.loc[units.index] for candidate in candidates]
        used = self.outside_training(candidates, units.index)
        # Under clouds no model gives a class, which says nothing of any.
        of_models = [table for table, own in zip(tables, candidates, strict=True) if "layer" not in own.model.metadata]
        used &= np.any([table["map_class"] != UNMAPPED for table in of_models or tables], 0)
        require_enough(used)
        codes = nomenclature_of(plan_of(first)).codes
        truth = one_hot(units["ref_class"], codes)
        scores = []
        for table in tables:
            probabilities = table.reindex(
                columns=[f"{PROBABILITY_PREFIX}{code}" for code in codes], fill_value=0.0
            ).to_numpy()
            scores.append(map_scores(design, truth, one_hot(table["map_class"], codes), probabilities, used, codes))
        return Scored(design, used, scores)

    def disagreement(self, first: Candidate, second: Candidate) -> bytes:
        """Return a PNG in which red is another class."""
        plan = plan_of(first)
        box = pixels_for(plan, plan.outline.bounds)
        differs = class_values(plan, first.merged_key, box) != class_values(plan, second.merged_key, box)
        return disagreement_picture(plan, first.merged_key, box, differs.astype(int))

    def category_names(self, candidate: Candidate) -> dict[str, Names]:
        """Return the classes' names."""
        return {own.code: (own.label_en, own.label_fr) for own in nomenclature_of(plan_of(candidate)).classes}

    def outside_names(self, workspace: Workspace) -> list[str]:
        """Return the names in `land_use.maps`."""
        settings = workspace.settings.products.get(self.product)
        return list(settings.maps) if isinstance(settings, LandUseSettings) else []

    def is_outside_file(self, reference: str) -> bool:
        """Tell a raster or a layer from a model's name."""
        return reference.lower().endswith(MAP_SUFFIXES)

    def keep_outside(self, plan: Run, reference: str, crosswalk: str | None) -> str | None:
        """Store a map of `land_use.maps`, or one in a file, whose codes `crosswalk` converts."""
        assert isinstance(plan, Plan)
        maps = land_settings(plan).maps
        if reference in maps:
            return _keep_map(plan, reference, maps[reference])
        if not self.is_outside_file(reference):
            return None
        given = {"file": reference, "crosswalk": crosswalk}
        layer = TrainingLabels.model_validate(given, context={"home": plan.workspace.home})
        return _keep_map(plan, Path(reference).name, layer)


def _keep_map(plan: Plan, label: str, layer: TrainingLabels) -> str:
    """Store an outside map as a model that has no weights."""
    nomenclature = nomenclature_of(plan)
    metadata: ModelRecord = {"label": label, "run_id": "", "layer": layer.model_dump(mode="json", exclude_unset=True)}
    metadata["inputs"] = layer_inputs(plan, layer)
    card = ImageCard(
        task=SEGMENTATION.name,
        architecture="outside map",
        bands=[],
        eight_bit=False,
        mean=[],
        std=[],
        resolution=None,
        classes=[str(value) for value in sorted(nomenclature.code_of_value)],
        nomenclature=nomenclature.name,
        legend=list(nomenclature.classes),
    )

    def build(folder: Path) -> ModelRecord:
        (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
        return metadata

    return plan.store.step("models", {**metadata, "card": card.model_dump(mode="json")}, build, revision=1).key
