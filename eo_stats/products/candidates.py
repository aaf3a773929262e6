"""What a comparison is asked to compare: versions in the registry, and maps from outside."""

from collections.abc import Sequence
from pathlib import Path

from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Month
from eo_stats.core.raster_files import CLASS_RASTER_SUFFIXES
from eo_stats.core.settings import LandUse, TrainingLabels
from eo_stats.core.store import Facts
from eo_stats.core.workspace import Workspace
from eo_stats.models.card import CARD_FILE, Card
from eo_stats.products.champion import Model, keep_model
from eo_stats.products.land_cover import nomenclature_of, outside_inputs
from eo_stats.products.plan import Plan
from eo_stats.products.samples import Samples

MOST = 8
MAP_SUFFIXES = (*CLASS_RASTER_SUFFIXES, ".vrt", ".gpkg", ".shp", ".geojson", ".parquet")


def product_of(workspace: Workspace, references: Sequence[str]) -> str:
    """Return the product that some candidates are for: the one whose model has that name, else that of their task."""
    from eo_stats.models.registry import Registry, name_in

    land = workspace.settings.land_use
    if any(name.lower().endswith(MAP_SUFFIXES) or (land and name in land.maps) for name in references):
        return "land_use"
    for key, product in workspace.settings.products.items():
        if name_in(product.model) in map(name_in, references):
            return key
    registry = Registry.of(workspace)
    return "orchards" if registry.card(registry.resolve(references[0])).task == "trees" else "land_use"


def labelled_period(workspace: Workspace, product: str) -> Month:
    """Return the latest month for which a product has labels."""
    months = [month for sample in Samples(workspace.store, product).newest_first() for month in sample.periods()]
    months += [Month.parse(reference.period) for reference in workspace.product(product).reference]
    if not months:
        raise InputError(f"Models are compared on a labelled sample, and {product} has none. Draw and label one first.")
    return max(months)


def keep_candidates(plan: Plan, references: Sequence[str], crosswalk: str | None) -> list[str]:
    """Fix each candidate in the store, and return their keys. `crosswalk` converts the maps that are given as files."""
    from eo_stats.models.registry import Registry

    if not 2 <= len(references) <= MOST:
        raise InputError(f"{len(references)} models were named. Name 2 to {MOST}.")
    registry, keys = Registry.of(plan.workspace), []
    maps = plan.settings.maps if isinstance(plan.settings, LandUse) else {}
    for reference in references:
        if reference in maps:
            keys.append(_keep_map(plan, reference, maps[reference]))
        elif reference.lower().endswith(MAP_SUFFIXES) and isinstance(plan.settings, LandUse):
            layer = TrainingLabels.model_validate(
                {"file": reference, "crosswalk": crosswalk}, context={"home": plan.workspace.home}
            )
            keys.append(_keep_map(plan, Path(reference).name, layer))
        else:
            keys.append(keep_model(plan, registry, registry.resolve(reference)).key)
    labels = [Model(plan.store, key).facts["label"] for key in keys]
    if len(set(labels)) < len(labels):
        raise InputError(f"{listing(references)} are {listing(labels)}. Name each once, by its version, as in NAME/2.")
    return keys


def _keep_map(plan: Plan, label: str, layer: TrainingLabels) -> str:
    """Store an outside map as a model that has no weights."""
    nomenclature = nomenclature_of(plan)
    facts = {"label": label, "run_id": "", "layer": layer.model_dump(mode="json", exclude_unset=True)}
    facts["inputs"] = outside_inputs(plan, layer)
    card = Card(
        task="land_cover",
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

    def build(folder: Path) -> Facts:
        (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
        return facts

    return plan.store.step("models", {**facts, "card": card.model_dump(mode="json")}, build, revision=1).key
