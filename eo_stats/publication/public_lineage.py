"""The part of a vintage's lineage that may be public."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from eo_stats.core.records import Metadata
from eo_stats.publication.records import Lineage, SceneRecord

# Whatever is not listed stays confidential. The settings name files, and with the map a sample's design and seed
# give its points. The store's keys are digests, which tell nothing.
_PUBLIC = (
    *("name", "simulated", "credits", "eo_stats", "plan", "map", "since", "classes", "confusion", "lonely_strata"),
    *("real_change", "unconfirmed", "anchor", "agreement", "reference", "combination"),
)
_PARTS = {
    "imagery": ("coverage", "month_coverage", "left_out"),
    "model": ("label", "run_id", "key", "architecture", "encoder", "scores"),
    "sample": ("number", "drawn", "origin", "period"),
    "disclosure": ("unit", "holdings", "all_identified", "checked"),
}
_SCENE = ("id", "source", "sensor", "acquired", "note")


def _only(record: Mapping[str, Any], keys: Iterable[str]) -> Metadata:
    return {key: record[key] for key in keys if key in record}


def public_lineage(lineage: Lineage) -> Lineage:
    """Return a lineage without its paths, its settings and its sample's design."""
    whole: Mapping[str, Any] = lineage
    public = _only(whole, _PUBLIC)
    for name, keys in _PARTS.items():
        public[name] = _only(whole[name], keys) if whole.get(name) else None
    if public["imagery"]:
        public["imagery"]["scenes"] = [_only(scene, _SCENE) for scene in scenes_of(lineage)]
    return cast(Lineage, public)


def scenes_of(lineage: Lineage) -> list[SceneRecord]:
    """Return the scenes behind a vintage. A product that reads no imagery has none."""
    return lineage["imagery"]["scenes"] if lineage.get("imagery") else []


def flight_days(lineage: Lineage) -> set[str]:
    """Return the dates of a vintage's imagery."""
    return {scene["acquired"] for scene in scenes_of(lineage)}
