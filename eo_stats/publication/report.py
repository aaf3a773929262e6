"""The report: one HTML file that needs no network."""

import calendar
import math
from typing import Any

import numpy as np
import pandas as pd

from eo_stats.core.crs import LONLAT
from eo_stats.estimation.table import SUPPRESSED, TERRITORY, TOTAL, UNMAPPED
from eo_stats.publication.drawing import MARKS, draw_series
from eo_stats.publication.edition import SIMULATED, Edition
from eo_stats.publication.labels import FINDINGS, QUALITIES
from eo_stats.publication.masking import hidden_count, masked
from eo_stats.publication.pages import render

# The files hold every zone; the report stays readable.
MOST_ZONES, MOST_ROWS = 60, 12
_RATES = (
    "changed",
    "artificialisation",
    "net_artificialisation",
    "land_consumption_rate",
    "land_consumption_to_population",
    "net_forest_loss",
)
_HEADLINES = {"orchards": ("trees", "area", "density"), "cadastre": ("parcels",)}
_LISTED = {
    "By species": ("area_by_species", "trees_by_species", "density_by_species"),
    "By density class": ("area_by_density", "trees_by_density"),
    "Other areas, counted on the map": ("hedgerow_area", "planted_area", "grubbed_area"),
    "Built area": ("built_area", "new_built_area"),
}
METHODS = {
    "stratified": "Each sampled point stands for an equal part of its stratum (Stehman, 2014).",
    "cluster": "Points are weighted by their design, and the variance is taken between clusters.",
    "regression": "The map's probabilities are added up over the territory, and corrected by their errors at the "
    "sampled points.",
    "map-assisted": "A zone's map is corrected by what each map class proved to be, then by the zone's own points.",
    "fay-herriot": "A zone's own points are combined with what the map predicts for it. The error is the model's, "
    "and holds on average over zones.",
    "battese-harter-fuller": "A zone's own segments are combined with what the map predicts for it. The error is "
    "the model's, and holds on average over zones.",
    "panel, stratified": "Change is measured on points labelled at both dates, never between two maps.",
    "panel, cluster": "Change is measured on points labelled at both dates, never between two maps.",
    "combined-ratio": "What the imagery shows is multiplied by the ratio of what was observed to what it shows on "
    "the sampled plots.",
    "ratio-assisted": "A zone's detections are multiplied by the territory's ratio, then corrected by the zone's "
    "own plots.",
    "ratio-synthetic": "What was observed on a zone's own plots is added to what the imagery predicts for the rest of "
    "it, at the territory's ratio. The error is the model's, and holds on average over zones.",
    "difference": "The detections are corrected by their errors on the sampled plots.",
    "ratio of estimates": "The estimate of the trees is divided by that of the area.",
    "expansion": "Each counted plot stands for an equal part of its stratum.",
    "map count": "What the model's output adds up to. It is biased by the model's errors, by an unknown amount.",
}


def render_report(edition: Edition) -> str:
    """Return the page."""
    main, groups = _present(edition.rows(edition.main)), edition.rows("area_group")
    if edition.product != "land_use":
        headline = groups = edition.rows(*_HEADLINES[edition.product]).query("category != 'no_imagery' or value > 0")
    elif len(groups) and groups["value"].notna().all():
        headline = groups
    else:
        headline = main[main["category"] != UNMAPPED].nlargest(3, "value")
    series = edition.series.merge(headline[["indicator", "category"]]) if len(edition.series) else edition.series
    flows = edition.rows("flow")
    flows = flows[(flows["value"] > 0) & flows["category"].map(lambda pair: len(set(pair.split(">"))) > 1)]
    return render(
        "report.html",
        edition=edition,
        lineage=edition.lineage,
        month=f"{calendar.month_name[edition.period.month]} {edition.period.year}",
        simulated=SIMULATED if edition.lineage["simulated"] else None,
        area=edition.zones["area_ha"].iloc[0],
        headline=_records(headline),
        main=_records(main),
        whole=main["value"].sum(),
        widest=np.nanmax([main[["value", "ci_high", "map_count"]].max(axis=None), 1e-9]),
        colours={category["code"]: category["colour"] for category in edition.lineage["classes"]},
        others=_records(edition.rows("forest_share", "water_extent")) if edition.lineage["sample"] else [],
        levels=[
            _level(edition, level, main, groups) for level in edition.zones["level"].unique() if level != TERRITORY
        ],
        series=draw_series(series) if len(series) and series.dropna(subset="value")["period"].nunique() > 1 else None,
        listed={title: _records(rows) for title, names in _LISTED.items() if len(rows := edition.rows(*names))},
        marks=[
            mark
            for (name, column, value), mark in MARKS.items()
            if name in edition.layers and (edition.layers[name][column] == value).any()
        ],
        checks=_checks(edition),
        hidden=hidden_count(masked(edition.table)),
        rates=_records(edition.rows(*_RATES)),
        flows=_records(flows.nlargest(MOST_ROWS, "value")),
        accuracy=_accuracy(edition),
        revisions=None if edition.revisions is None else _revisions(edition, edition.revisions),
        methods={name: METHODS[name] for name in edition.table["method"].unique()},
        qualities={flag: QUALITIES[flag][0] for flag in QUALITIES if flag in set(edition.table["quality"])},
    )


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {key: math.nan if value is pd.NA else value for key, value in row.items()}
        for row in rows.astype(object).to_dict("records")
    ]


def _present(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the classes that neither the map nor the sample shows; the files keep them."""
    shown = rows[["value", "map_count"]].fillna(0).abs().sum(axis=1) > 1e-9
    return rows[shown | (rows["category"] == TOTAL) | (rows["quality"] == SUPPRESSED)]


def _level(edition: Edition, level: str, main: pd.DataFrame, groups: pd.DataFrame) -> dict[str, Any]:
    """Return one level's table: by group where there are groups, else by the largest classes."""
    columns = groups if len(groups) else main.sort_values("value", ascending=False).head(6)
    zones = edition.zones[edition.zones["level"] == level]
    listed = zones if len(zones) <= MOST_ZONES else zones.nlargest(MOST_ZONES, "area_ha")
    rows = edition.rows(*columns["indicator"], level=level)
    keys = list(zip(columns["indicator"], columns["category"], strict=True))
    rows = rows[rows["territory"].isin(listed["code"])]
    cells = {(row["territory"], row["indicator"], row["category"]): row for row in _records(rows)}
    lines = [
        {**zone, "cells": [cells.get((zone["code"], *key)) for key in keys]}
        for zone in listed[["code", "name", "area_ha"]].to_dict("records")
    ]
    return {"name": level, "columns": _records(columns), "lines": lines, "hidden": len(zones) - len(listed)}


def _checks(edition: Edition) -> list[dict[str, Any]]:
    """Return the first of the places to check in the field, with their position in degrees."""
    if "checks" not in edition.layers:
        return []
    first = edition.layers["checks"].head(MOST_ZONES)
    middles, names = first.representative_point().to_crs(LONLAT), {key: name for key, (name, _) in FINDINGS.items()}
    return _records(pd.DataFrame(first).assign(finding=first["finding"].map(names), lon=middles.x, lat=middles.y))


def _accuracy(edition: Edition) -> dict[str, Any] | None:
    if "confusion" not in edition.lineage:
        return None
    matrix, classes = np.array(edition.lineage["confusion"]), edition.lineage["classes"]
    shown = np.flatnonzero(matrix.sum(0) + matrix[:-1].sum(1))
    named = [*classes, {"code": UNMAPPED, "label_en": "Not shown by the imagery"}]
    by_code = {
        name: edition.rows(name).set_index("category")["value"] for name in ("users_accuracy", "producers_accuracy")
    }
    return {
        "overall": _records(edition.rows("overall_accuracy"))[0],
        "columns": [{**classes[k], "accuracy": by_code["producers_accuracy"][classes[k]["code"]]} for k in shown],
        "lines": [
            {
                **named[k],
                "cells": matrix[k, shown] / matrix.sum(),
                "accuracy": by_code["users_accuracy"].get(named[k]["code"], math.nan),
            }
            for k in [*shown, *([len(classes)] if matrix[-1].any() else [])]
        ],
    }


def _revisions(edition: Edition, changes: pd.DataFrame) -> dict[str, Any]:
    main = changes[(changes["level"] == TERRITORY) & (changes["indicator"] == edition.main)]
    return {
        "count": len(changes),
        "rows": _records(main.sort_values("revision", key=abs, ascending=False).head(MOST_ROWS)),
    }
