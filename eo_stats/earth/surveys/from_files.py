"""Estimates from a sample and its strata given as files, for `eo-stats estimate`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.core import progress
from eo_stats.core.errors import DesignError, InputError, listing, suggest
from eo_stats.core.nomenclatures import MAX_CLASSES
from eo_stats.core.tables import Table, read_table
from eo_stats.core.text import code_key, column_key
from eo_stats.earth.surveys.sample_files import ALIASES, majority_labels, read_points
from eo_stats.estimation import regression
from eo_stats.estimation.areas import (
    accuracy_rows,
    domain_totals,
    guarded_areas,
    logical_bounds,
    method_name,
    one_hot,
    planned_areas,
    variance_saved,
)
from eo_stats.estimation.change import Panel
from eo_stats.estimation.design import Design, Estimates, indicators
from eo_stats.estimation.response import Response
from eo_stats.estimation.table import TOTAL, figures, finish
from eo_stats.estimation.tree_totals import TreeSurvey

AREA_METHODS = ("stratified", "regression", "difference", "greg")
# Strata are often the classes of a map, and named as such.
_STRATA_ALIASES = ALIASES | {"map_code": "stratum", "map_class": "stratum"}


def read_strata(path: Path, required: list[str]) -> pd.DataFrame:
    """Read a table of strata. A last row named `total` or `ensemble` that adds up the others is left out.

    Args:
        path: The table.
        required: The columns that it must have, besides `stratum`.

    Returns:
        `stratum`, and whichever it has of `n_units`, `n_clusters`, `area_ha`, `detected_total` and `sum_p_<class>`.

    Raises:
        InputError: A column is missing, a stratum comes twice, or a size is 0.
    """
    table = read_table(path, ["stratum", *required], _STRATA_ALIASES)
    with table.checking():
        strata = pd.DataFrame({"stratum": table.unique("stratum")})
        for column in table.cells:
            if column in ("n_units", "n_clusters", "area_ha", "detected_total") or column.startswith("sum_p_"):
                strata[column] = table.numbers(column, whole=column in ("n_units", "n_clusters", "detected_total"))
        for size in strata.columns.intersection(["n_units", "n_clusters", "area_ha"]):
            _reject_zeros(table, strata[size], f"{size} is 0. Correct it, or remove the stratum.")
    sums = strata.drop(columns="stratum")
    is_total = code_key(strata["stratum"].iloc[-1]) in ("total", "ensemble") and np.allclose(
        sums[:-1].sum(), sums.iloc[-1], rtol=1e-3
    )
    return strata[:-1].copy() if is_total else strata


def _reject_zeros(table: Table, values: pd.Series, problem: str) -> None:
    table.reject(values == 0, lambda _: problem)


def _stratum_of(table: Table, strata: pd.DataFrame | None) -> pd.Series | str:
    if strata is None:
        return table.names("stratum") if table.has("stratum") else "all"
    if not table.has("stratum") and len(strata) == 1:
        return strata["stratum"].iloc[0]
    column = next((name for name in ("stratum", "map_class") if table.has(name)), None)
    if column is None:
        raise InputError(
            f"{table.name} lacks the column stratum; it has: {listing(table.cells, 25)}. "
            "Add it, or name it with --stratum-column."
        )
    if column != "stratum":
        progress.done(f"{table.name} has no stratum column, so its strata are the map's classes.")
    return table.choices(column, {name: name for name in strata["stratum"]}, "among the strata")


def read_design(table: Table, strata: pd.DataFrame | None) -> pd.DataFrame:
    """Return a sample's design variables, as `Design.of` takes them.

    Args:
        table: The sample's file.
        strata: What `read_strata` gave, if there is such a table.

    Returns:
        `stratum`, and `cluster`, `n_units_in_cluster` or `weight` where they apply. Strata that have only an area give
        weights in hectares, without a finite population correction.

    Raises:
        InputError: The files do not say how the sample was drawn.
    """
    for column in ("point_id", "plot_id"):
        if table.has(column):
            table.unique(column)
    sample = pd.DataFrame({"stratum": _stratum_of(table, strata)}, index=table.cells.index)
    if table.has("cluster"):
        sample["cluster"] = table.names("cluster")
    if table.has("weight"):
        sample["weight"] = table.numbers("weight")
        _reject_zeros(table, sample["weight"], "the weight is 0. Correct it, or remove the point.")
        return sample
    needed = "n_clusters" if table.has("cluster") else "n_units"
    if strata is not None and "area_ha" in strata and needed not in strata and not table.has("n_units_in_cluster"):
        # Each point, or each cluster, stands for an equal part of its stratum, taken as an infinite population.
        share = 1 / sample.groupby(list(sample))["stratum"].transform("size") if table.has("cluster") else 1.0
        shares = pd.Series(share, sample.index)
        areas = sample["stratum"].map(strata.set_index("stratum")["area_ha"])
        return sample.assign(weight=areas * shares / shares.groupby(sample["stratum"]).transform("sum"))
    if strata is None or needed not in strata or (table.has("cluster") and not table.has("n_units_in_cluster")):
        inner = ", and n_units_in_cluster in the sample" * table.has("cluster")
        raise InputError(
            f"{table.name} does not say how it was drawn. Add a 'weight' column, or give --strata with area_ha or "
            f"{needed}{inner}. A simple random or systematic sample has one stratum."
        )
    if table.has("cluster"):
        sample["n_units_in_cluster"] = table.numbers("n_units_in_cluster", whole=True)
    return sample


def _classes(table: Table, columns: list[str], strata: list[str]) -> dict[str, str]:
    """Return each class once, spelt as its stratum is or else as it most often is."""
    spelt = {code_key(name): name for name in strata}
    found: dict[str, str] = {}
    for value in pd.concat([table.cells[column][~table.empty(column)] for column in columns]).value_counts().index:
        found.setdefault(code_key(value), spelt.get(code_key(value), value))
    if all(key.isdigit() for key in found):  # a column of numbers with a gap is saved as 11.0
        found = {key: re.sub(r"[.,]0+$", "", name) for key, name in found.items()}
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"{table.name} has {len(found)} classes; the limit is {MAX_CLASSES}. Check its ref_class column."
        )
    return {
        name: name
        for name in sorted(found.values(), key=lambda name: code_key(name).zfill(8) if name.isdigit() else name)
    }


def areas_from_files(
    sample_path: Path,
    strata_path: Path | None,
    method: str = "stratified",
    by: str | None = None,
    *,
    columns: Mapping[str, str | None] | None = None,
    other_readings: Sequence[Path] = (),
) -> pd.DataFrame:
    """Estimate areas from a sample of points, with accuracies and change if its columns allow.

    `stratified` is `planned_areas`. The other methods use the class probabilities, through the module `regression`:
    `difference` as they are, `regression` times their `bounded_slope`, and `greg` by `calibrated`.

    Args:
        sample_path: `stratum`, `ref_class`; optionally `map_class`, `earlier_class`, `cluster`, `weight`, `p_<class>`.
        strata_path: `stratum`, and `area_ha` or `n_units`; `sum_p_<class>` for the methods that use probabilities.
        method: One of `AREA_METHODS`.
        by: A column of the sample whose values are domains. They get direct estimates, whatever the method.
        columns: The sample's own name for some of the columns above.
        other_readings: Files of the same points, as other interpreters labelled them.

    Returns:
        The indicator table. Areas are in hectares, or in numbers of units if the strata have no `area_ha`.

    Raises:
        InputError: A file lacks a column, or holds a wrong value.
        DesignError: The method is unknown, or a stratum has under two labelled points or clusters.
    """
    if method not in AREA_METHODS:
        raise DesignError(f"There is no method '{method}'. {suggest(method, AREA_METHODS)}")
    strata = read_strata(strata_path, []) if strata_path else None
    by = by and column_key(by)
    table = majority_labels([read_points(path, columns) for path in (sample_path, *other_readings)])
    if by and not table.has(by):
        raise InputError(f"{sample_path} lacks the column {by}. {suggest(by, table.cells)}")
    with table.checking():
        sample = read_design(table, strata)
    of_classes = [column for column in ("ref_class", "map_class", "earlier_class") if table.has(column)]
    known = _classes(table, of_classes, [] if strata is None else strata["stratum"].tolist())
    for column in of_classes:
        sample[column] = table.choices(column, known, "a class", optional=True)
    if "map_class" in sample and (unmapped := set(sample["ref_class"].dropna()) - set(sample["map_class"])):
        progress.done(f"The map never gives {listing(sorted(unmapped))}. Check the spelling in ref_class.")
    if strata is None:
        strata = sample.groupby("stratum")["weight"].sum().rename("area_ha").reset_index()
    in_hectares = "area_ha" in strata
    if not in_hectares:
        progress.done(f"{strata_path} has no area_ha column, so the areas are numbers of units, not hectares.")
    unit = "ha" if in_hectares else "units"
    classes = list(known)

    def design_of(points: pd.DataFrame) -> Design:
        design = Design.of(points, strata, "area_ha" if in_hectares else "n_units", fpc="cluster" not in points)
        return design.scaled_to(strata["area_ha"].sum()) if in_hectares else design

    def response_of(points: pd.DataFrame, domain: np.ndarray | None = None) -> Response:
        members = indicators(np.zeros(len(sample), int) if domain is None else domain)
        return Response.of(design_of(sample), design_of(points), sample.index.isin(points.index), members)

    points = sample.dropna(subset=["ref_class"])
    design = design_of(points)
    truth = one_hot(points["ref_class"], classes)
    size = np.array([design.weight.sum()])
    everywhere = np.zeros(len(points), int)
    areas, interval = planned_areas(design, truth, everywhere, size)
    if "cluster" in points and not in_hectares:
        areas, interval = domain_totals(design, truth, everywhere, 1)  # the number of units is itself an estimate
    if method != "stratified":
        areas, fitted = _assisted(method, table, points, strata, design, truth, classes)
        interval = guarded_areas(design, areas, fitted, everywhere, size)
    response = response_of(points)
    if len(points) < len(sample):
        progress.done(
            f"Points without a ref_class: {len(sample) - len(points)}. The others of their strata stand for them."
        )
    named: dict[str, Any] = {"indicator": "area", "unit": unit, "interval_name": "guarded"}
    parts = [
        figures(
            [TOTAL],
            classes,
            areas,
            interval,
            logical_bounds(design, truth, everywhere, size),
            method=method_name(design) if method == "stratified" else method,
            n=len(points),
            n_category=truth.sum(0),
            variance_saved=variance_saved(areas, size, len(points)),
            **response.of_totals(areas.value, truth),
            **named,
        )
    ]
    if by:
        drawn_in, names = pd.factorize(table.names(by), sort=True)
        domain = drawn_in[sample["ref_class"].notna()]
        members = indicators(domain, len(names)).T
        counts: dict[str, Any] = {"n": members.sum(axis=1)[:, None], "n_category": members @ truth}
        totals, interval = domain_totals(design, truth, domain, len(names))
        parts.append(
            figures(
                names,
                classes,
                totals,
                interval,
                logical_bounds(design, truth, domain, size.repeat(len(names))),
                level=by,
                method="direct",
                **response_of(points, drawn_in).of_totals(totals.value, truth),
                **counts,
                **named,
            )
        )
    if "map_class" in points:
        parts.append(accuracy_rows(design, truth, one_hot(points["map_class"], classes), classes, TOTAL, response))
    if "earlier_class" in points:
        both = points.dropna(subset=["earlier_class"])
        before, after = (one_hot(both[column], classes) for column in ("earlier_class", "ref_class"))
        panel = Panel(response_of(both), before, after, np.zeros(len(both), int), [TOTAL])
        changes = [panel.flows(classes), panel.balances(classes, np.eye(len(classes)))]
        parts += [part.replace({"unit": {"ha": unit}}) for part in changes]
    return finish(parts)


def _assisted(
    method: str,
    table: Table,
    points: pd.DataFrame,
    strata: pd.DataFrame,
    design: Design,
    truth: np.ndarray,
    classes: list[str],
) -> tuple[Estimates, np.ndarray]:
    """Return the areas by a model-assisted method, (1, classes), and the fitted values, (points, classes)."""
    keys = [column_key(name) for name in classes]
    absent = [f"p_{key}" for key in keys if not table.has(f"p_{key}")]
    absent += [name for name in ("n_units", *(f"sum_p_{key}" for key in keys)) if name not in strata]
    if absent:
        raise InputError(
            f"The method {method} needs the columns {listing(absent)}: p_ in the sample, the others in the strata."
        )
    probabilities = pd.DataFrame({key: table.numbers(f"p_{key}") for key in keys})
    if (probabilities > 1).any(axis=None):
        raise table.refuse(
            (probabilities > 1).any(axis=1).idxmax(), "a probability is above 1. Give them from 0 to 1, not in percent."
        )
    unit_area = (strata.get("area_ha", strata["n_units"]) / strata["n_units"]).to_numpy()
    predicted = probabilities.loc[points.index].to_numpy()
    totals = unit_area @ strata[[f"sum_p_{key}" for key in keys]].to_numpy()
    if method == "regression":
        pool = regression.rare_class_pooling(truth)
        predicted, totals = regression.bounded_slope(design, truth, predicted @ pool, totals @ pool)
    if method == "greg":
        areas = regression.greg(design, truth, predicted[:, 1:], totals[1:])
    else:
        areas = regression.difference(design, truth, predicted, totals)
    return areas.reshape(1, -1), predicted + design.stratum_means(truth - predicted)


def trees_from_files(sample_path: Path, strata_path: Path, method: str = "combined-ratio") -> pd.DataFrame:
    """Estimate the number of trees from a sample of counted plots. `TreeSurvey.total` gives the formulas.

    Args:
        sample_path: `stratum`, `detected`, and `counted`, which is empty for a non-respondent.
        strata_path: `stratum`, `n_units` and `detected_total`.
        method: One of `tree_totals.METHODS`.

    Returns:
        The indicator table, with one row.

    Raises:
        InputError: A file lacks a column, or holds a wrong value.
        DesignError: The method is unknown, or a stratum has under two counted plots.
    """
    strata = read_strata(strata_path, ["n_units", "detected_total"])
    table = read_table(sample_path, ["stratum", "detected", "counted"], ALIASES)
    sample = read_design(table, strata)
    sample["detected"] = table.numbers("detected", whole=True)
    sample["counted"] = table.numbers("counted", whole=True, optional=True)
    if absent := int(sample["counted"].isna().sum()):
        progress.done(f"Plots without a count: {absent}. The others of their strata stand for them.")
    return finish([TreeSurvey(sample, strata).total_row(method=method)])
