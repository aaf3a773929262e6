"""Comparing models on a month's sample: their scores, their cost, and what each would do to the figures."""

import itertools
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eo_stats.core import progress
from eo_stats.core.csv_output import to_csv
from eo_stats.core.errors import DesignError, InputError
from eo_stats.core.frames import read_frame
from eo_stats.core.grid import outline_of, part
from eo_stats.core.store import Facts, fingerprint
from eo_stats.estimation.areas import one_hot
from eo_stats.estimation.comparison import ACCURACY, Scores, count_scores, estimate_scores, map_scores
from eo_stats.estimation.design import Design
from eo_stats.estimation.land_use import CHANCE, Survey
from eo_stats.estimation.plot_totals import SIGNS
from eo_stats.estimation.table import TERRITORY, TOTAL, UNMAPPED
from eo_stats.products import land_use, plot_labels
from eo_stats.products.champion import Model
from eo_stats.products.imagery import open_imagery, seen_by
from eo_stats.products.land_cover import nomenclature_of
from eo_stats.products.pictures import disagreement_picture
from eo_stats.products.plan import Plan
from eo_stats.products.results import OBSERVED, TABLE
from eo_stats.products.samples import Sample
from eo_stats.products.steps import STEPS
from eo_stats.publication.comparisons import (
    REPORT,
    REVISIONS,
    SCORES,
    Comparisons,
    field_units,
    render_comparison,
    verdict,
)
from eo_stats.publication.sdmx import identifier
from eo_stats.publication.vintages import PROTECTED, Vintages, revisions

_FEWEST_UNITS, _TIMED_PIXELS = 20, 1024


@dataclass(frozen=True)
class _Candidate:
    plan: Plan
    merged_key: str

    @cached_property
    def model(self) -> Model:
        return Model(self.plan.store, self.plan.store.output(self.merged_key).facts["model"])

    @cached_property
    def observed_key(self) -> str:
        steps = land_use if self.plan.product == "land_use" else plot_labels
        return steps.observe_sample(self.plan, self.merged_key, strict=False)

    @cached_property
    def sample(self) -> Sample:
        record = self.plan.store.output(self.observed_key).facts["sample"]
        if record is None:
            raise InputError(f"No sample is labelled for {self.plan.period}. Label one, or name another period.")
        return Sample(self.plan.store, "", record)

    @cached_property
    def units(self) -> pd.DataFrame:
        """The sample's units, and whether each is on the model's `training ground`, and was `learnt`."""
        due = self.sample.due(self.plan.period)
        units = read_frame(self.plan.store, f"{self.observed_key}/{OBSERVED}")
        due, ground = due.loc[units.index], self.model.card.ground(self.plan.grid.crs)
        if "outline" in due:
            places = shapely.from_wkb(due["outline"].to_numpy())
        else:
            places = shapely.points(due[["x", "y"]].to_numpy())
        return units.assign(**{"training ground": shapely.intersects(ground.buffer(-0.01), places)})

    def table(self) -> pd.DataFrame | None:
        """Return what it would publish; None if it learnt from the sample, and so could publish nothing."""
        if self.plan.store.output(self.observed_key).facts.get("learnt"):
            return None
        results = STEPS[self.plan.product].estimate(self.plan, self.merged_key, self.observed_key)
        return read_frame(self.plan.store, f"{results}/{TABLE}")

    def cost(self) -> Facts:
        """Time the model on the middle of the largest tile, reading included."""
        if "layer" in self.model.facts:
            return {"seconds_per_km2": None, "device": ""}
        from eo_stats.models.windows import predict_windows

        plan, card, runner = self.plan, self.model.card, self.model.runner
        images = seen_by(plan.store.read(plan.store.output(self.merged_key).facts["imagery"]), card)
        tile = max(
            plan.tiles.values(), key=lambda tile: outline_of(plan.grid.box(tile)).intersection(plan.outline).area
        )
        width, height = min(tile.width, _TIMED_PIXELS), min(tile.height, _TIMED_PIXELS)
        box = part(plan.grid.box(tile), (tile.width - width) // 2, (tile.height - height) // 2, width, height)
        with open_imagery(plan, {tile.name: images[tile.name]}) as image:
            seen = image.suited_to(card, self.model.facts["label"])
            for _ in range(2):  # the first pass warms the device up
                start = time.perf_counter()
                windows = predict_windows(runner, seen.read, seen.at(card.resolution, box))
                area = sum(outline_of(window.core).area for window, _ in windows)
        return {
            "seconds_per_km2": (time.perf_counter() - start) / area * 1e6 if area else None,
            "device": runner.device.type,
        }


def _scores(plan: Plan, candidates: Sequence[_Candidate]) -> tuple[Design, np.ndarray, list[Scores]]:
    """Return the design of the labelled units, which of them are scored, and each candidate's scores."""
    first, land = candidates[0], plan.product == "land_use"
    if land:
        units, design = Survey(first.units, first.sample.strata).labelled(1, "ref_class")
    else:
        units = first.units.dropna(subset="counted")
        design = Design.of(units, first.sample.strata, keep_lonely=True)
    own = [candidate.units.loc[units.index] for candidate in candidates]
    used = ~np.any([table["training ground"] for table in own], 0)
    if land:  # under clouds no model gives a class, which says nothing of any
        models = [table for table, side in zip(own, candidates, strict=True) if "layer" not in side.model.facts]
        used &= np.any([table["map_class"] != UNMAPPED for table in models or own], 0)
    if used.sum() < _FEWEST_UNITS:
        raise DesignError(
            f"Only {used.sum()} labelled units lie outside the ground that these models trained on, and a comparison "
            f"needs {_FEWEST_UNITS}. Label more, or train on other ground."
        )
    if not land:
        counted, kinds = units["counted"].to_numpy(), units["stratum"].str.rpartition(": ")[2].to_numpy()
        if not counted @ used:
            raise DesignError("The counted plots hold no tree, so detectors cannot be compared on them. Count more.")
        return design, used, [count_scores(design, counted, table[SIGNS].to_numpy(float), used, kinds) for table in own]
    codes = nomenclature_of(plan).codes
    truth, names = one_hot(units["ref_class"], codes), [f"{CHANCE}{code}" for code in codes]
    sides = [
        (one_hot(table["map_class"], codes), table.reindex(columns=names, fill_value=0.0).to_numpy()) for table in own
    ]
    return design, used, [map_scores(design, truth, mapped, chances, used, codes) for mapped, chances in sides]


def _rows(table: pd.DataFrame) -> list[Facts]:
    return json.loads(table.to_json(orient="records"))


def compare(plan: Plan, merged_keys: Sequence[str], run_id: str = "") -> Facts:
    """Compare what some models found on a month's imagery, and return the record that the store and MLflow get."""
    from eo_stats.models.registry import Registry

    progress.doing("Scoring the models on the sample")
    candidates = [_Candidate(plan, key) for key in merged_keys]
    labels, (design, used, scores) = [side.model.facts["label"] for side in candidates], _scores(plan, candidates)
    pairs = list(itertools.combinations(range(len(labels)), 2))
    table = pd.concat(
        [estimate_scores(design, own).assign(model=label, less="") for label, own in zip(labels, scores, strict=True)]
        + [
            estimate_scores(design, scores[b], scores[a], len(pairs)).assign(model=labels[b], less=labels[a])
            for a, b in pairs
        ]
    ).dropna(subset="value")
    tables, vintage = [side.table() for side in candidates], Vintages(plan.store, plan.product).current(plan.period)
    published = vintage.table(confidential=True) if vintage else tables[0]
    moved = {
        label: revisions(published, own).query("not indicator.str.endswith('accuracy')").assign(model=label)
        for label, own in zip(labels, tables, strict=True)
        if own is not None and published is not None
    }
    models = [
        {
            **{key: side.model.facts[key] for key in ("label", "run_id")},
            "architecture": side.model.card.architecture,
            **side.cost(),
            "revised": _summary(moved[label], published) if label in moved and published is not None else None,
        }
        for label, side in zip(labels, candidates, strict=True)
    ]
    settings = plan.workspace.settings
    record: Facts = {
        "product": plan.product,
        "period": str(plan.period),
        "name": settings.name,
        "simulated": settings.simulated,
        "compared": datetime.now(UTC).isoformat(timespec="seconds"),
        "dag_run": run_id,
        "sample": candidates[0].sample.number,
        "vintage": vintage and vintage.number,
        "units": {"labelled": len(used), "scored": int(used.sum())},
        "classes": {c.code: c.label_en for c in nomenclature_of(plan).classes} if plan.product == "land_use" else {},
        "models": models,
        "scores": _rows(table),
    }
    record["verdict"] = verdict(record)
    progress.doing("Writing the comparison")
    challengers = list(zip(labels, merged_keys, strict=True))[1:]
    pictures = {label: disagreement_picture(plan, merged_keys[0], key) for label, key in challengers}

    def write_details(folder: Path) -> None:
        (folder / REPORT).write_text(render_comparison(record, pictures), encoding="utf-8")
        if moved:
            (folder / REVISIONS).write_bytes(to_csv(pd.concat(moved.values())))

    def build(folder: Path) -> Facts:
        (folder / SCORES).write_bytes(to_csv(table.assign(data="simulated" if settings.simulated else "observed")))
        # MLflow has no login, so it gets no file that shows a holding.
        confidential = plan.product in PROTECTED
        if not confidential:
            write_details(folder)
        children = {model["label"]: _metrics(record, model) for model in models}
        described = {key: record[key] for key in ("product", "period", "sample", "simulated")}
        run = Registry.of(plan.workspace).log_comparison(described, record["verdict"]["en"], children, folder)
        if confidential:
            write_details(folder)
        return {"run_id": run, "files": sorted(file.name for file in folder.iterdir())}

    written = plan.store.step(f"comparisons/{plan.product}/files", {"record": fingerprint(record)}, build, revision=2)
    kept = Comparisons(plan.store, plan.product).add(record | written.facts | {"folder": written.key})
    progress.done(f"Comparison {kept['number']} is recorded.")
    return kept


def _summary(moved: pd.DataFrame, published: pd.DataFrame) -> Facts:
    size = moved["revision_in_se"].abs()
    main = moved[(moved["level"] == TERRITORY) & moved["indicator"].isin(["area", "trees", "density"])]
    return {
        "figures": int((published["se"] > 0).sum()),
        "beyond_one_se": int((size > 1).sum()),
        "largest_in_se": float(size.max()) if size.notna().any() else 0.0,
        "rows": _rows(main[["label_en", "value_before", "value", "revision", "se", "revision_in_se"]]),
    }


def _metrics(record: Facts, model: Facts) -> dict[str, float]:
    """Return a model's figures under the names that every model has, for MLflow's own compare view."""
    first = record["models"][0]["label"]
    metrics = {f"{ACCURACY}_difference": 0.0, "seconds_per_km2": model["seconds_per_km2"]}
    metrics["largest_revision_in_se"] = model["revised"] and model["revised"]["largest_in_se"]
    for row in record["scores"]:
        name = row["metric"] + ("" if row["category"] == TOTAL else f"/{identifier(row['category']).replace('$', '-')}")
        if row["model"] == model["label"] and not row["less"]:
            metrics[name] = row["value"]
        elif (row["model"], row["less"], row["category"]) == (model["label"], first, TOTAL):
            metrics |= {
                f"{name}_difference{end}": row[key]
                for end, key in (("", "value"), ("_low", "ci_low"), ("_high", "ci_high"))
            }
    metrics["field_units"] = field_units(record, model["label"])
    return {name: value for name, value in metrics.items() if value is not None}
