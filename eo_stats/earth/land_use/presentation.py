"""Land use's side of its vintages."""

from typing import Any

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from eo_stats.core.languages import both
from eo_stats.earth.geo.resampling import resample
from eo_stats.earth.land_use.names import INDICATORS
from eo_stats.earth.land_use.predict import LandMap, class_numbers
from eo_stats.earth.tiles.class_maps import CLASSES
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.tiles.reading import read_overview
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.earth.views.previews import tiles_under
from eo_stats.estimation.table import UNMAPPED
from eo_stats.publication.draft import Draft, Subject
from eo_stats.publication.html import as_records
from eo_stats.publication.indicator_names import NOT_SHOWN
from eo_stats.publication.records import Lineage
from eo_stats.publication.report import MOST_ROWS, shown_rows
from eo_stats.publication.vintages import Vintage, kinds_of

_RATES = (
    "changed",
    "artificialisation",
    "net_artificialisation",
    "land_consumption_rate",
    "land_consumption_to_population",
    "net_forest_loss",
)
SUBJECT = Subject(
    product="land_use",
    title="Land use",
    names=("Land use", "Occupation du sol"),
    indicators=INDICATORS,
    headline=("area",),
    by_zone=("area", "area_group"),
)


class LandUsePresentation(MapPresentation):
    """Areas by class, on a map of the classes."""

    template = "earth/land_use/report.html"
    findings_names = ("Classes", "Classes")

    def headline(self, draft: Draft) -> pd.DataFrame:
        """Return the groups of classes if all are known, else the largest classes."""
        groups = draft.rows("area_group")
        if len(groups) and groups["value"].notna().all():
            return groups
        classes = shown_rows(draft.rows("area"))
        return classes[classes["category"] != UNMAPPED].nlargest(3, "value")

    def zone_columns(self, draft: Draft) -> pd.DataFrame:
        """Return the groups where there are some, else the largest classes."""
        groups = draft.rows("area_group")
        return groups if len(groups) else shown_rows(draft.rows("area")).sort_values("value", ascending=False).head(6)

    def background(self, plan: Plan, lineage: Lineage, box: GeoBox) -> np.ndarray:
        """Return the classes' colours."""
        return class_colours(plan, lineage, box)

    def findings(self, plan: Plan, vintage: Vintage, box: GeoBox) -> np.ndarray:
        """Return the classes' colours."""
        return class_colours(plan, vintage.lineage, box)

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Add the change, the flows and the map's accuracy."""
        values = super().report_values(draft)
        others = draft.rows("forest_share", "water_extent")
        flows = draft.rows("flow")
        flows = flows[
            (flows["value"] > 0) & np.array([len(set(pair.split(">"))) > 1 for pair in flows["category"]], bool)
        ]
        return values | {
            "heading": both("Areas by class", "Superficies par classe"),
            "count_heading": both("Map count (ha)", "Comptage sur la carte (ha)"),
            "units": both("points", "points"),
            "by_class": True,
            "scale": values["area"] / 10,
            "others": as_records(others) if kinds_of(draft.lineage) == {"estimate"} else [],
            "rates": as_records(draft.rows(*_RATES)),
            "alerted": as_records(draft.rows("alerted_change")),
            "averages": as_records(shown_rows(draft.rows("average_area"))),
            "flows": as_records(flows.nlargest(MOST_ROWS, "value")),
            "accuracy": _accuracy(draft),
        }


def class_values(plan: Plan, map_key: str, box: GeoBox) -> np.ndarray:
    """Return the class value of each pixel, or -1."""
    land_map = LandMap(plan, map_key)
    values = np.zeros((1, *box.shape), np.int32)
    model = land_map.model
    known = np.array([*map(int, model.card.classes), -1], np.int32)
    for name in tiles_under(plan, box):
        small, own = read_overview(
            plan, name, f"{land_map.tile(name).key}/{CLASSES}", abs(box.affine.a) / plan.grid.resolution
        )
        values = np.maximum(values, resample(known[class_numbers(own, model)] + 1, small, box, "nearest"))
    return values[0] - 1


def class_colours(plan: Plan, lineage: Lineage, box: GeoBox) -> np.ndarray:
    """Return the RGBA bands of a vintage's map."""
    palette = np.zeros((2**16 + 1, 4), np.uint8)
    for category in lineage["classes"]:
        palette[category["value"]] = [*bytes.fromhex(category["colour"][1:]), 255]
    return palette[class_values(plan, lineage["map"], box)].transpose(2, 0, 1)


def _accuracy(draft: Draft) -> dict[str, Any] | None:
    if "confusion" not in draft.lineage:
        return None
    matrix = np.array(draft.lineage["confusion"])
    classes = draft.lineage["classes"]
    shown = np.flatnonzero(matrix.sum(0) + matrix[:-1].sum(1))
    named = [*classes, {"code": "", "label_en": NOT_SHOWN[0], "label_fr": NOT_SHOWN[1]}]
    by_code = {
        name: {row["category"]: row for row in as_records(draft.rows(name))}
        for name in ("users_accuracy", "producers_accuracy")
    }
    return {
        "overall": as_records(draft.rows("overall_accuracy"))[0],
        "columns": [{**classes[k], "accuracy": by_code["producers_accuracy"][classes[k]["code"]]} for k in shown],
        "lines": [
            {
                **named[k],
                "cells": matrix[k, shown] / matrix.sum(),
                "accuracy": by_code["users_accuracy"].get(named[k]["code"]),
            }
            for k in [*shown, *([len(classes)] if matrix[-1].any() else [])]
        ],
    }
