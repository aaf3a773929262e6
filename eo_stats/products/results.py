"""A run's indicator table with its lineage, and its publication."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from eo_stats import __version__
from eo_stats.core import progress
from eo_stats.core.frames import read_features, read_frame
from eo_stats.core.nomenclatures import Nomenclature
from eo_stats.core.store import Facts, fingerprint
from eo_stats.estimation.table import finish
from eo_stats.products.champion import Model
from eo_stats.products.holdings import features_digest, optional_holdings
from eo_stats.products.holds import Holds
from eo_stats.products.outlines import packed_outlines
from eo_stats.products.plan import Plan
from eo_stats.products.protection import Protection
from eo_stats.products.samples import Samples
from eo_stats.publication.edition import Edition
from eo_stats.publication.labels import with_labels
from eo_stats.publication.vintages import PROTECTED, Vintage, Vintages

OBSERVED = "observed.parquet"
TABLE = "indicators.parquet"


def no_observations(plan: Plan) -> str:
    """Return the key of the observations of a month that has no labels."""
    facts = {
        "sample": None,
        "exists": Samples(plan.store, plan.product).latest() is not None or bool(plan.settings.reference),
    }
    return plan.store.step("observations", facts, lambda _: facts, revision=1).key


def label_table(
    plan: Plan, parts: Sequence[pd.DataFrame], nomenclature: Nomenclature | None, uses: Nomenclature | None = None
) -> pd.DataFrame:
    """Return the indicator table, with the names of its zones and categories."""
    data = "simulated" if plan.workspace.settings.simulated else "observed"
    table = with_labels(finish(parts, period=str(plan.period), data=data), nomenclature, uses)
    names = plan.territory.zones.set_index(["level", "code"])["name"]
    table["territory_name"] = names.reindex(pd.MultiIndex.from_frame(table[["level", "territory"]])).to_numpy()
    rank = {level: place for place, level in enumerate(plan.territory.levels)}
    return table.sort_values("level", key=lambda levels: levels.map(rank), kind="stable", ignore_index=True)


def store_results(
    plan: Plan,
    map_key: str,
    observed: Facts,
    table: pd.DataFrame,
    nomenclature: Nomenclature | None,
    details: Facts | None = None,
    layers: dict[str, str] | None = None,
) -> str:
    """Store the table with what it was made from, and return its key.

    Args:
        plan: The run.
        map_key: Its map or its detections.
        observed: The facts of its observations.
        table: Its indicators, none of them hidden yet.
        nomenclature: Its classes, if it has some.
        details: What else the report shows.
        layers: The name and the key of each layer of features, which are confidential.
    """
    mapped = plan.store.output(map_key).facts
    imagery, model, settings = (
        plan.store.read(mapped["imagery"]),
        Model(plan.store, mapped["model"]),
        plan.workspace.settings,
    )
    lineage = {
        "name": settings.name,
        "simulated": settings.simulated,
        "credits": settings.credits,
        "eo_stats": __version__,
        "plan": plan.key,
        "map": map_key,
        "imagery": {
            key: imagery[key] for key in ("scenes", "left_out", "coverage", "month_coverage") if key in imagery
        },
        "model": {
            **model.facts,
            "key": model.key,
            **model.card.model_dump(include={"architecture", "encoder", "scores", "origin"}),
        },
        "sample": observed["sample"],
        "since": observed.get("since"),
        "settings": plan.settings.model_dump(mode="json", exclude_none=True),
        "classes": [asdict(category) for category in nomenclature.classes] if nomenclature else [],
        **(details or {}),
    }
    # Files that were only copied or touched give the same figures, and so no new vintage.
    substance = [
        fingerprint(table.round(6).to_csv()),
        [scene["id"] for scene in imagery["scenes"]],
        [model.facts, (observed["sample"] or {}).get("number"), settings.credits],
        *(features_digest(read_features(plan.store, key)) for key in (layers or {}).values()),
    ]

    def build(folder: Path) -> Facts:
        table.to_parquet(folder / TABLE)
        return {"lineage": lineage, "substance": fingerprint(substance), "layers": layers or {}}

    return plan.store.step(
        f"runs/{plan.product}/{plan.period}/results",
        {"substance": substance, "lineage": fingerprint(lineage), "layers": layers or {}},
        build,
        revision=1,
    ).key


def publish(
    plan: Plan,
    results_key: str,
    run_id: str = "",
    planned: float | None = None,
    confirm: Callable[[], None] = lambda: None,
) -> Vintage:
    """Publish the results, unless the current vintage has them or has later ones, and return the current vintage.

    Args:
        plan: The run.
        results_key: Its results.
        run_id: Its name in Airflow.
        planned: When it began to choose its inputs, in seconds since 1970.
        confirm: Raises if the run has been cancelled.
    """
    facts, vintages = plan.store.output(results_key).facts, Vintages(plan.store, plan.product)
    vintage, holds = vintages.current(plan.period), Holds(plan.store, plan.product)
    samples, planned = Samples(plan.store, plan.product), planned or time.time()
    samples.require_whole(plan.period, vintage.record.get("label_records", {}) if vintage else {})
    holdings = optional_holdings(plan)
    # Other holdings may hide other figures.
    substance = facts["substance"] if holdings is None else fingerprint([facts["substance"], features_digest(holdings)])
    if vintage is not None and (reason := vintage.stands(substance, planned)):
        progress.done(f"{reason}: vintage {vintage.number} of {plan.period} stands.")
        holds.record(plan.period, None, run_id)
        return vintage
    from eo_stats.products.pictures import pictures_of  # brings matplotlib

    progress.doing(f"Publishing {plan.period}")
    table = read_frame(plan.store, f"{results_key}/{TABLE}")
    layers = {name: read_features(plan.store, key) for name, key in facts.get("layers", {}).items()}
    lineage = facts["lineage"]
    picture, marked = pictures_of(plan, lineage, layers)
    edition = Edition(plan.product, plan.period, table, plan.territory.zones, lineage, picture, layers, marked)
    for level in plan.territory.levels:  # made now, so that the map opens at once
        packed_outlines(plan.store, plan.territory.key, level)
    more = {
        "dag_run": run_id,
        "label_records": samples.records(plan.period),
        "layers": facts.get("layers", {}),
        "territory": plan.territory.key,
        "levels": list(plan.territory.levels),
    }
    protection = Protection(plan.store, plan.product, plan.period, edition.zones, lineage, layers, holdings)
    publisher = protection if plan.product in PROTECTED else vintages
    vintage = publisher.publish(edition, substance, planned, more, confirm)
    holds.record(plan.period, None, run_id)
    progress.done(f"Published vintage {vintage.number} of {plan.period}.")
    return vintage
