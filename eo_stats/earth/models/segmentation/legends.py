"""Matching the outputs of a land-cover model to the classes of a nomenclature, which may have changed since."""

from collections.abc import Sequence
from dataclasses import replace

from eo_stats.core.errors import InputError, ModelError, listing
from eo_stats.core.nomenclatures import Category, Nomenclature, built_in, load_nomenclature
from eo_stats.core.text import code_key, fold
from eo_stats.earth.models.image_card import ImageCard


def with_legend(
    card: ImageCard, owner: str, nomenclature: Nomenclature, published: Sequence[Category] = ()
) -> ImageCard:
    """Return a card that has a legend, taking it from the nomenclature or a vintage if the card lacks one.

    Args:
        card: It lacks a legend if it is of format 2, or was trained without a nomenclature.
        owner: The model's name, for messages.
        nomenclature: The one that is in use now.
        published: The classes of the first vintage that the model made, if it made one.

    Raises:
        ModelError: If the class codes of the model's outputs cannot be known.
    """
    if card.legend:
        return card
    legend = list(published or nomenclature.classes)
    foreign = set(map(int, card.classes)) - {category.value for category in legend}
    if not published and card.nomenclature not in (None, nomenclature.name):
        problem = f"learnt {card.nomenclature}, not {nomenclature.name}"
    elif not published and card.nomenclature and _may_be_other_ranks(card, nomenclature):
        problem = f"does not record its class codes, and the rows of {nomenclature.name} may have moved"
    elif foreign:
        problem = f"learnt the classes {listing(sorted(foreign))}, which {nomenclature.name} lacks"
    else:
        return card.model_copy(update={"legend": legend})
    raise ModelError(
        f"{owner} {problem}. Name another model or nomenclature; or run `eo-stats add-codes {owner} "
        "--nomenclature FILE` with the file as it was at the training, and use the version that this registers."
    )


def _may_be_other_ranks(card: ImageCard, nomenclature: Nomenclature) -> bool:
    """Tell whether the values of a card of format 2 may be ranks in a file, and would then mean other classes."""
    if nomenclature.built_in:
        return False
    if not nomenclature.codes_are_values:
        return True
    # Codes that were saved as 11.0 gave ranks too.
    by_rank = dict(enumerate(nomenclature.codes, 1))
    values = [int(value) for value in card.classes]
    return set(values) <= set(by_rank) and any(by_rank[v] != nomenclature.code_of_value.get(v) for v in values)


def output_classes(card: ImageCard, owner: str, nomenclature: Nomenclature) -> list[Category]:
    """Return the nomenclature's class for each output of a model, matched by code.

    Args:
        card: The model's. It must have a legend.
        owner: The model's name, for messages.
        nomenclature: The one that is in use now.

    Raises:
        ModelError: If the nomenclature lacks one of the model's codes, or gives its codes other meanings.
    """
    by_code = {code_key(category.code): category for category in nomenclature.classes}
    by_label = {fold(category.label_en): category for category in nomenclature.classes}
    remedy = "Use the nomenclature that it was trained with, or train a model on this one."
    if absent := [code for code in card.codes if code_key(code) not in by_code]:
        raise ModelError(f"{owner} learnt the classes {listing(absent)}, which {nomenclature.name} lacks. {remedy}")
    pairs = [(trained, by_code[code_key(trained.code)]) for trained in card.categories]
    relabelled = [(trained, current) for trained, current in pairs if not _labels(trained) & _labels(current)]
    # Two nomenclatures may share their codes, as 1, 2 and 3. Their labels tell them from one file under two names.
    if card.nomenclature != nomenclature.name and 2 * len(relabelled) > len(pairs):
        trained, current = relabelled[0]
        raise ModelError(
            f"{owner} learnt {card.nomenclature or 'other classes'}, where {trained.code} is '{trained.label_en}'; "
            f"in {nomenclature.name} it is '{current.label_en}'. {remedy}"
        )
    for trained, _ in relabelled:
        if moved := by_label.get(fold(trained.label_en)):
            raise ModelError(
                f"{owner} learnt '{trained.label_en}' under the code {trained.code}, "
                f"but {nomenclature.name} gives it the code {moved.code}. {remedy}"
            )
    return [current for _, current in pairs]


def _labels(category: Category) -> set[str]:
    return {fold(category.label_en), fold(category.label_fr)}


def in_nomenclature(card: ImageCard, owner: str, nomenclature: Nomenclature) -> ImageCard:
    """Return a model's card with the class values and colours of a nomenclature. See `output_classes`."""
    classes = [str(category.value) for category in output_classes(card, owner, nomenclature)]
    changes = {"classes": classes, "legend": list(nomenclature.classes), "nomenclature": nomenclature.name}
    return card.model_copy(update=changes)


def with_codes_of(card: ImageCard, owner: str, nomenclature: Nomenclature) -> ImageCard:
    """Add the missing legend to a card, from the nomenclature's file as it was at the training.

    Raises:
        ModelError: If the card needs no legend, or has class values that the nomenclature lacks.
    """
    if card.task != "land_cover" or card.legend:
        raise ModelError(f"{owner} already records its classes: {listing(card.codes)}. Use it as it is.")
    legend = list(nomenclature.classes)
    # Without a nomenclature, the values were those of the labels.
    if card.nomenclature and not nomenclature.plain_numbers:
        legend = [replace(category, value=rank) for rank, category in enumerate(legend, 1)]
    if foreign := set(map(int, card.classes)) - {category.value for category in legend}:
        raise ModelError(
            f"{owner} has the values {listing(sorted(foreign))}, to which {nomenclature.name} gives no class. "
            "Give the file as it was at the training, with the same rows and the codes written in the same way."
        )
    return in_nomenclature(
        card.model_copy(update={"legend": legend, "nomenclature": nomenclature.name}), owner, nomenclature
    )


def inherited_nomenclature(base: ImageCard | None) -> Nomenclature | None:
    """Return the nomenclature of a fine-tuning that names none, which is that of its base model.

    The result is None if there is no base model, or if the labels' values can serve as the codes.
    """
    if base is None:
        return None
    if base.nomenclature in built_in():
        shipped = load_nomenclature(base.nomenclature)
        # A user's file may have the name of a built-in one.
        if base.legend in ([], list(shipped.classes)):
            return shipped
    own = Nomenclature(base.nomenclature or "the base's legend", tuple(base.legend))
    return None if own.codes_are_values else own


def require_same_values(nomenclature: Nomenclature, earlier: Sequence[Category], raster: str, when: str) -> None:
    """Refuse a raster of classes if their values have changed, since it may hold the old or the new ones.

    Args:
        nomenclature: The classes now. If it states its raster values, they are trusted.
        earlier: The classes as they were.
        raster: The raster's name, for the message.
        when: The words that tell the user when `earlier` held, such as "for" and a model's name.

    Raises:
        InputError: If a class has another value now.
    """
    if nomenclature.values_stated:
        return
    before = {code_key(category.code): category.value for category in earlier}
    for category in nomenclature.classes:
        if (value := before.get(code_key(category.code), category.value)) != category.value:
            raise InputError(
                f"{raster} may hold the class {category.code} as {value}, its value {when}, or as {category.value}, "
                f"its value in {nomenclature.name} now. Add a column raster_value to that file, with each class's "
                "value in your rasters."
            )
