"""A run's indicator table with its lineage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from eo_stats import __version__
from eo_stats.core.records import fingerprint
from eo_stats.pipeline.records import Merged, Observations, Results
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.pipeline.stored_model import StoredModel
from eo_stats.publication.records import Lineage, LineageDetails
from eo_stats.publication.vintages import TABLE

OBSERVED = "observed.parquet"


def no_observations(plan: Run) -> str:
    """Return the key of the observations of a month that has no labels."""
    metadata: Observations = {
        "sample": None,
        "exists": Samples(plan.store, plan.product).latest() is not None or bool(plan.settings.labelled_periods),
    }
    return plan.store.step("observations", dict(metadata), lambda _: metadata, revision=1).key


@dataclass(frozen=True)
class Provenance:
    """What a run's table was made from, apart from its model, its sample and its settings.

    Attributes:
        inputs: The names of what the model read, such as scenes or documents.
        lineage: What else the lineage and the report say.
        layers: The name and the key of each table of confidential details.
        digests: What changes when one of those tables does.
    """

    inputs: Sequence[str]
    lineage: LineageDetails = field(default_factory=lambda: LineageDetails())
    layers: Mapping[str, str] = field(default_factory=dict)
    digests: Sequence[str] = ()


def keep_results(
    plan: Run, merged_key: str, observed: Observations, table: pd.DataFrame, provenance: Provenance
) -> str:
    """Store a table with what it was made from, and return its key.

    Args:
        plan: The run.
        merged_key: Its model's results, as `Product.merge` stored them.
        observed: The metadata of its observations.
        table: Its indicators, none of them hidden yet.
        provenance: What else it was made from.
    """
    model = StoredModel(plan.store, plan.store.output(merged_key, Merged).metadata["model"])
    settings = plan.workspace.settings
    card = model.card
    sample = observed["sample"]
    lineage: Lineage = {
        "name": settings.name,
        "simulated": settings.simulated,
        "credits": settings.credits,
        "eo_stats": __version__,
        "plan": plan.key,
        "map": merged_key,
        "model": {
            "label": model.metadata["label"],
            "run_id": model.metadata["run_id"],
            "key": model.key,
            "architecture": card.architecture,
            "encoder": card.encoder,
            "scores": card.scores,
            "origin": card.origin,
        },
        "sample": sample,
        "since": observed.get("since"),
        "settings": plan.settings.model_dump(mode="json", exclude_none=True),
        "classes": [],
        "lonely_strata": 0,
        **provenance.lineage,
    }
    # Files that were only copied or touched give the same figures, and so no new vintage.
    content_hash = [
        fingerprint(table.round(6).to_csv()),
        list(provenance.inputs),
        [model.metadata, sample["number"] if sample else None, settings.credits],
        *provenance.digests,
    ]
    layers = dict(provenance.layers)

    def build(folder: Path) -> Results:
        table.to_parquet(folder / TABLE)
        return {"lineage": lineage, "substance": fingerprint(content_hash), "layers": layers}

    inputs = {"substance": content_hash, "lineage": fingerprint(lineage), "layers": layers}
    return plan.store.step(f"runs/{plan.product}/{plan.period}/results", inputs, build, revision=1).key
