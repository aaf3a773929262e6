"""Moving a product's champion, with a record of who did so, when, and on what evidence."""

from datetime import UTC, datetime
from typing import NotRequired, TypedDict

from eo_stats.core.errors import ModelError
from eo_stats.core.store import Store, in_force
from eo_stats.core.workspace import Workspace
from eo_stats.ml.card import Version
from eo_stats.pipeline.product import Product
from eo_stats.publication.comparison_records import Comparisons, Difference, difference


class PromotionEvidence(Difference):
    """The comparison behind a promotion, with the new champion's gain in accuracy.

    Attributes:
        comparison: Its number.
        run_id: Its run in MLflow.
        learnt_the_sample: Whether units of the sample are in the new champion's training set.
    """

    comparison: int
    run_id: str
    learnt_the_sample: bool


class PromotionRecord(TypedDict):
    """A change of champion.

    Attributes:
        model: The new champion.
        previous: The one before, if there was one.
        evidence: Their latest comparison.
        forced: Whether that was overruled.
        undoes: The number of the promotion that this one takes back.
        author: Who made it.
        when: The time.
        number: Its place among the product's promotions.
    """

    model: str
    previous: str | None
    evidence: NotRequired[PromotionEvidence | None]
    forced: NotRequired[bool]
    undoes: NotRequired[int]
    author: NotRequired[str]
    when: NotRequired[str]
    number: NotRequired[int]


def promotions(store: Store, product: str) -> list[PromotionRecord]:
    """Return a product's promotions and their undoings, the oldest first."""
    return store.entries(f"promotions/{product}", PromotionRecord)


def _evidence(workspace: Workspace, product: str, version: Version, champion: Version) -> PromotionEvidence | None:
    """Return the latest comparison of two versions. They are known by their training, which a copy keeps."""
    for record in reversed(Comparisons(workspace.store, product).all()):
        by_run = {model["run_id"]: model for model in record["models"]}
        if version.run_id in by_run and champion.run_id in by_run:
            labels = (by_run[side.run_id]["label"] for side in (version, champion))
            return {
                "comparison": record["number"],
                "run_id": record["run_id"],
                **difference(record, *labels),
                "learnt_the_sample": by_run[version.run_id]["revised"] is None,
            }
    return None


def _model_name(workspace: Workspace, product: str) -> str:
    from eo_stats.ml.registry import CHAMPION, name_in

    reference = workspace.product(product).model
    if reference.removeprefix("models:/") not in (name_in(reference), f"{name_in(reference)}@{CHAMPION}"):
        raise ModelError(f"{product}.model is {reference}, which no promotion changes. Give a name alone.")
    return name_in(reference)


def promote(
    workspace: Workspace, product: Product, reference: str, author: str, *, force: bool = False
) -> PromotionRecord:
    """Make a version the champion, and return the record. One of another name is copied under the product's.

    Args:
        workspace: Where the registry and the store are.
        product: Whose champion changes.
        reference: The version, as in `land-cover/3`.
        author: Who asks.
        force: Whether to overrule their latest comparison.

    Raises:
        ModelError: If that comparison shows it to be worse, or the sample to be in its training set.
    """
    from eo_stats.ml.registry import CHAMPION, Registry, name_in

    registry = Registry.of(workspace)
    name = _model_name(workspace, product.key)
    version = registry.resolve(reference)
    champion = registry.find(name)
    product.require_promotable(workspace, registry.card(version), version)
    if champion and version.run_id == champion.run_id:
        registry.pin_champion(name)
        return {"model": champion.label, "previous": champion.label}
    evidence = _evidence(workspace, product.key, version, champion) if champion else None
    if champion and evidence and not force:
        if evidence["ci_high"] < 0:
            raise ModelError(
                f"{version.label} is significantly worse than {champion.label}: comparison {evidence['comparison']} "
                f"puts its accuracy {-100 * evidence['value']:.1f} points lower. To promote it anyway, use --force."
            )
        if evidence["learnt_the_sample"]:
            raise ModelError(
                f"{version.label} was trained on units of the sample, so it could publish no estimate from it. "
                "Draw a new sample first, or use --force."
            )
    if name_in(version.label) != name:
        version = registry.copy(version, name)
    record: PromotionRecord = {
        "model": version.label,
        "previous": champion.label if champion else None,
        "evidence": evidence,
        "forced": force,
    }
    record = _recorded(workspace, product.key, record, author)
    registry.set_alias(version, CHAMPION, {f"promotion_{record['number']}": f"{author}, {record['when']}, {evidence}"})
    return record


def undo_promotion(workspace: Workspace, product: str, author: str) -> PromotionRecord:
    """Give the champion's place back to the version that had it before the last promotion that stands."""
    from eo_stats.ml.registry import CHAMPION, Registry

    registry = Registry.of(workspace)
    last = next(reversed(in_force(promotions(workspace.store, product))), None)
    if last is None or last["previous"] is None:
        raise ModelError(f"{product} had no champion before this one. Promote the version that you want.")
    version = registry.resolve(last["previous"])
    record = _recorded(
        workspace, product, {"model": version.label, "previous": last["model"], "undoes": last["number"]}, author
    )
    registry.set_alias(version, CHAMPION)
    return record


def _recorded(workspace: Workspace, product: str, record: PromotionRecord, author: str) -> PromotionRecord:
    """The record comes first, so that no champion moves without one."""
    record = record | {"author": author, "when": datetime.now(UTC).isoformat(timespec="seconds")}
    return record | {"number": workspace.store.append(f"promotions/{product}", record)}
