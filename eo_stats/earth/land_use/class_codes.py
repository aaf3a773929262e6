"""Keeping a workspace's models and label rasters on their classes when the nomenclature's file changes."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from eo_stats.core.nomenclatures import Category, Nomenclature, load_nomenclature
from eo_stats.core.records import fingerprint
from eo_stats.core.store import Store
from eo_stats.earth.land_use.classes import nomenclature_of
from eo_stats.earth.models.image_card import ImageCard
from eo_stats.earth.models.segmentation.legends import in_nomenclature, output_classes, require_same_values, with_legend
from eo_stats.earth.tiles.image_model import ImageModel
from eo_stats.earth.tiles.plan import Plan
from eo_stats.ml.card import CARD_FILE, WEIGHTS_FILE, Card, Version
from eo_stats.pipeline.records import ModelRecord
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import Vintages

if TYPE_CHECKING:
    from eo_stats.ml.hyperparameters import BaseNetwork


def _lineages(store: Store) -> Iterator[Lineage]:
    """Yield the lineage of every land-use vintage, in the order of publication."""
    vintages = Vintages(store, "land_use")
    records = [vintages.get(period, n).record for period in vintages.periods() for n in vintages.numbers(period)]
    for record in sorted(records, key=lambda record: (record["published"], record.get("planned", 0))):
        yield record["lineage"]


def _first_published(store: Store, run_id: str) -> list[Category]:
    """Return the classes of the first vintage that a model made. A later one may follow a change to the file."""
    first = next((lineage for lineage in _lineages(store) if run_id and lineage["model"]["run_id"] == run_id), None)
    return [Category(**category) for category in first["classes"]] if first else []


def coded_card(store: Store, card: ImageCard, label: str, run_id: str, nomenclature: Nomenclature) -> ImageCard:
    """Return a card with its legend, which the vintages of a store may have to supply."""
    published = [] if card.legend else _first_published(store, run_id)
    return with_legend(card, label, nomenclature, published)


def model_codes(model: ImageModel, nomenclature: Nomenclature) -> list[str]:
    """Return the class code of each of a model's outputs."""
    label = model.metadata["label"]
    card = coded_card(model.store, model.card, label, model.metadata["run_id"], nomenclature)
    return [category.code for category in output_classes(card, label, nomenclature)]


def in_run_classes(plan: Plan, model: ImageModel) -> ImageModel:
    """Return a stored model whose maps hold the values and the colours of the run's nomenclature."""
    nomenclature = nomenclature_of(plan)
    label = model.metadata["label"]
    coded = coded_card(plan.store, model.card, label, model.metadata["run_id"], nomenclature)
    card = in_nomenclature(coded, label, nomenclature)
    if card.categories == model.card.categories and card.nomenclature == model.card.nomenclature:
        return model

    def build(folder: Path) -> ModelRecord:
        (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
        (folder / WEIGHTS_FILE).write_bytes(plan.store.read_bytes(f"{model.key}/{WEIGHTS_FILE}"))
        return model.metadata

    inputs = {"model": model.key, "nomenclature": card.nomenclature, "classes": list(map(asdict, card.categories))}
    return replace(model, key=plan.store.step("models", inputs, build, revision=1).key)


def recover_base_codes(store: Store | None, base: BaseNetwork | None, nomenclature: Nomenclature | None) -> None:
    """Give the base of a fine-tuning the legend that its card may lack, so that its classes are paired by code."""
    card = base and base.network.card
    if base is None or not isinstance(card, ImageCard) or card.legend:
        return
    if store and (published := _first_published(store, base.run_id)):
        base.network.card = card.model_copy(update={"legend": published})
    elif nomenclature and card.nomenclature == nomenclature.name:
        base.network.card = with_legend(card, base.label, nomenclature)
    elif nomenclature and card.nomenclature is None:
        # Its values were those of its labels, which this nomenclature now names.
        known = set(map(int, card.classes)) <= set(nomenclature.code_of_value)
        base.network.card = card.model_copy(update={"legend": list(nomenclature.classes) if known else []})


def require_steady_values(store: Store, nomenclature: Nomenclature, raster: str) -> None:
    """Refuse to read a raster of classes if the workspace has known the classes under other values."""
    if nomenclature.built_in or nomenclature.values_stated:
        return
    for lineage in _lineages(store):
        earlier = [Category(**category) for category in lineage["classes"]]
        require_same_values(nomenclature, earlier, raster, "in a published map")
    # A training reads rasters before anything is published.
    key = f"class-values/{fingerprint(Path(raster).name)}.json"
    if not store.write(key, {"classes": list(map(asdict, nomenclature.classes))}, new=True):
        earlier = [Category(**category) for category in store.read(key)["classes"]]
        require_same_values(nomenclature, earlier, raster, "when this raster was first read")


def require_known_classes(store: Store, card: Card, version: Version, code_list: str) -> None:
    """Refuse a model that has a class which a nomenclature lacks."""
    assert isinstance(card, ImageCard)
    nomenclature = load_nomenclature(code_list)
    output_classes(coded_card(store, card, version.label, version.run_id, nomenclature), version.label, nomenclature)
