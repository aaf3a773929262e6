"""Comparing models on a month's sample: their scores, their cost, and what each would do to the figures."""

import itertools
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from eo_stats.core import progress
from eo_stats.core.csv_output import to_csv
from eo_stats.core.parquet import read_frame
from eo_stats.core.records import fingerprint
from eo_stats.estimation.paired_scores import ACCURACY, estimate_scores
from eo_stats.estimation.table import TERRITORY, TOTAL
from eo_stats.pipeline.product import Product
from eo_stats.pipeline.records import Observations
from eo_stats.pipeline.run import Run
from eo_stats.pipeline.scoring import Candidate
from eo_stats.publication.comparison_records import (
    ComparedModel,
    ComparisonFiles,
    ComparisonFindings,
    ComparisonRecord,
    Comparisons,
    Revised,
    field_units,
    verdict,
)
from eo_stats.publication.comparison_report import REVISIONS, SCORES, write_comparison
from eo_stats.publication.revisions import quoted_revisions, revisions
from eo_stats.publication.score_quoting import with_score_quotes
from eo_stats.publication.sdmx import identifier
from eo_stats.publication.vintages import TABLE, Vintages


def _rows(table: pd.DataFrame) -> list[Any]:
    return json.loads(table.to_json(orient="records"))


def _table(product: Product, candidate: Candidate) -> pd.DataFrame | None:
    """Return what a candidate would publish; None if the sample is in its training set, so that it could not."""
    store = candidate.plan.store
    if store.output(candidate.observed_key, Observations).metadata.get("learnt"):
        return None
    results = product.estimate(candidate.plan, candidate.merged_key, candidate.observed_key)
    return read_frame(store, f"{results}/{TABLE}")


def compare(product: Product, plan: Run, merged_keys: Sequence[str], run_id: str = "") -> ComparisonRecord:
    """Compare what some models found in a month's inputs, and return the record that the store and MLflow get."""
    from eo_stats.ml.registry import Registry

    progress.doing("Scoring the models on the sample")
    scoring = product.scored()
    subject = product.presentation.subject
    candidates = [Candidate(plan, key, product.observe(plan, key, strict=False)) for key in merged_keys]
    labels = [side.model.metadata["label"] for side in candidates]
    design, used, scores = scoring.score(candidates)
    pairs = list(itertools.combinations(range(len(labels)), 2))
    table = pd.concat(
        [estimate_scores(design, own).assign(model=label, less="") for label, own in zip(labels, scores, strict=True)]
        + [
            estimate_scores(design, scores[b], scores[a], len(pairs)).assign(model=labels[b], less=labels[a])
            for a, b in pairs
        ]
    ).dropna(subset="value")
    table = with_score_quotes(table)
    tables = [_table(product, side) for side in candidates]
    vintage = Vintages(plan.store, plan.product).current(plan.period)
    published = vintage.table(confidential=True) if vintage else tables[0]
    moved = {
        label: revisions(published, own).query("not indicator.str.endswith('accuracy')").assign(model=label)
        for label, own in zip(labels, tables, strict=True)
        if own is not None and published is not None
    }
    models: list[ComparedModel] = []
    for label, side in zip(labels, candidates, strict=True):
        speed = scoring.speed(side)
        revised = (
            _summary(moved[label], published, subject.headline) if label in moved and published is not None else None
        )
        models.append(
            {
                "label": label,
                "run_id": side.model.metadata["run_id"],
                "architecture": side.model.card.architecture,
                "seconds_per_km2": speed.seconds_per_km2,
                "device": speed.device,
                "revised": revised,
            }
        )
    settings = plan.workspace.settings
    record: ComparisonFindings = {
        "product": plan.product,
        "period": str(plan.period),
        "name": settings.name,
        "simulated": settings.simulated,
        "compared": datetime.now(UTC).isoformat(timespec="seconds"),
        "dag_run": run_id,
        "sample": candidates[0].sample.number,
        "vintage": vintage.number if vintage else None,
        "units": {"labelled": len(used), "scored": int(used.sum())},
        "classes": scoring.category_names(candidates[0]),
        "models": models,
        "scores": _rows(table),
        "verdict": {},
    }
    record["verdict"] = verdict(record)
    progress.doing("Writing the comparison")
    drawn = {
        label: scoring.disagreement(candidates[0], own) for label, own in zip(labels[1:], candidates[1:], strict=True)
    }
    pictures = {label: picture for label, picture in drawn.items() if picture}

    def write_details(folder: Path) -> None:
        write_comparison(record, pictures, scoring.words, folder, confidential=subject.protected)
        if moved:
            (folder / REVISIONS).write_bytes(to_csv(quoted_revisions(pd.concat(moved.values(), ignore_index=True))))

    def build(folder: Path) -> ComparisonFiles:
        (folder / SCORES).write_bytes(to_csv(table.assign(data="simulated" if settings.simulated else "observed")))
        # MLflow has no login, so it gets no file that shows a holding.
        confidential = subject.protected
        if not confidential:
            write_details(folder)
        children = {model["label"]: _metrics(record, model) for model in models}
        described = {key: value for key, value in record.items() if key in ("product", "period", "sample", "simulated")}
        run = Registry.of(plan.workspace).log_comparison(described, record["verdict"]["en"], children, folder)
        if confidential:
            write_details(folder)
        return {"run_id": run, "files": sorted(file.name for file in folder.iterdir())}

    written = plan.store.step(f"comparisons/{plan.product}/files", {"record": fingerprint(record)}, build, revision=3)
    kept = Comparisons(plan.store, plan.product).add(record, written)
    progress.done(f"Comparison {kept['number']} is recorded.")
    return kept


def _summary(moved: pd.DataFrame, published: pd.DataFrame, headline: Sequence[str]) -> Revised:
    size = moved["revision_in_se"].abs()
    main = moved[(moved["level"] == TERRITORY) & moved["indicator"].isin(headline)]
    return {
        "figures": int((published["se"] > 0).sum()),
        "beyond_one_se": int((size > 1).sum()),
        "largest_in_se": float(size.max()) if size.notna().any() else 0.0,
        "rows": _rows(quoted_revisions(main)),
    }


def _metrics(record: ComparisonFindings, model: ComparedModel) -> dict[str, float]:
    """Return a model's figures under the names that every model has, for MLflow's own compare view.

    Scores start with `sample_`, since a training logs its own accuracy, on its validation set.
    """
    first = record["models"][0]["label"]
    metrics = {f"sample_{ACCURACY}_difference": 0.0, "seconds_per_km2": model["seconds_per_km2"]}
    metrics["largest_revision_in_se"] = model["revised"]["largest_in_se"] if model["revised"] else None
    for row in record["scores"]:
        category = "" if row["category"] == TOTAL else f"/{identifier(row['category']).replace('$', '-')}"
        name = f"sample_{row['metric']}{category}"
        if row["model"] == model["label"] and not row["less"]:
            metrics[name] = row["value"]
        elif (row["model"], row["less"], row["category"]) == (model["label"], first, TOTAL):
            metrics[f"{name}_difference"] = row["value"]
            metrics[f"{name}_difference_low"] = row["ci_low"]
            metrics[f"{name}_difference_high"] = row["ci_high"]
    metrics["field_units"] = field_units(record, model["label"])
    return {name: value for name, value in metrics.items() if value is not None}
