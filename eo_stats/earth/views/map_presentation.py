"""What the products of imagery add to a vintage: zones with outlines, a map, and the scenes."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from eo_stats.core.store import Store
from eo_stats.earth.geo.grid import outline_of
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.tiles.plan import Plan
from eo_stats.earth.views.geopackages import published_zones, write_layers, write_zones
from eo_stats.earth.views.previews import framed, imagery_colours, pixels_for
from eo_stats.earth.views.traceability import is_traceable
from eo_stats.estimation.table import TERRITORY
from eo_stats.publication.draft import Draft
from eo_stats.publication.html import as_records
from eo_stats.publication.indicator_names import Names
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.records import Lineage
from eo_stats.publication.vintages import ZONES, Vintage
from eo_stats.publication.wording import zone_names

# The files hold every zone; the report stays readable.
MOST_ZONES = 60


class MapPresentation(Presentation):
    """The vintages of a product of imagery."""

    template = "earth/views/report.html"
    has_map = True
    #: The layer and the column of the features that its maps outline, then each value's colour and name.
    outlined: tuple[str, str] | None = None
    marks: ClassVar[Mapping[str, tuple[str, Names]]] = {}
    #: The indicators that the report lists under each further heading, and a note for some of those.
    listed: ClassVar[Mapping[Names, tuple[str, ...]]] = {}
    notes: ClassVar[Mapping[Names, Names]] = {}
    #: What the workbench calls the model's results, in English and in French.
    findings_names: Names = ("Results", "Résultats")

    def headline(self, draft: Draft) -> pd.DataFrame:
        """Leave out a count of what the imagery does not show, where it shows all."""
        return super().headline(draft).query("category != 'no_imagery' or value > 0")

    def zone_columns(self, draft: Draft) -> pd.DataFrame:
        """Return the territory's rows whose figures the report gives for each zone."""
        return self.headline(draft)

    def outlines(self, layers: Mapping[str, Any]) -> list[tuple[np.ndarray, str, Names]]:
        """Return the shapes, the colour and the name of each kind of feature that a map outlines."""
        if self.outlined is None or self.outlined[0] not in layers:
            return []
        features = layers[self.outlined[0]]
        kinds = features[self.outlined[1]]
        return [(features.geometry[kinds == kind].to_numpy(), *mark) for kind, mark in self.marks.items()]

    def background(self, plan: Plan, lineage: Lineage, box: GeoBox) -> np.ndarray:
        """Return the RGBA bands of the report's map, which is public."""
        return imagery_colours(plan, lineage["map"], box)

    def findings(self, plan: Plan, vintage: Vintage, box: GeoBox) -> np.ndarray:
        """Return RGBA bands of what the model found, for the workbench's map."""
        return self.with_outlines(np.zeros((*box.shape, 4), np.uint8), vintage, box)

    def with_outlines(self, canvas: np.ndarray, vintage: Vintage, box: GeoBox) -> np.ndarray:
        """Outline a vintage's features on (rows, columns, RGBA), and return the bands."""
        keys = vintage.record.get("layers", {})
        if self.outlined and (key := keys.get(self.outlined[0])):
            features = _features(vintage.store, key)
            near = features.iloc[features.sindex.query(outline_of(box))]
            for shapes, colour, _ in self.outlines({self.outlined[0]: near}):
                rings = shapely.get_rings(shapely.get_parts(shapes))
                lines = [whole_pixels(shapely.get_coordinates(ring), box) for ring in rings]
                cv2.polylines(canvas, lines, True, (*bytes.fromhex(colour[1:]), 255), 2)
        return canvas.transpose(2, 0, 1)

    def pictures(self, plan: Plan, lineage: Lineage, layers: Mapping[str, Any]) -> tuple[bytes, bytes | None]:
        """Return a PNG of the map with the zones, and a confidential one with the features too."""
        box = pixels_for(plan, plan.outline.bounds)
        pixels = self.background(plan, lineage, box)
        marks = [(shapes, colour) for shapes, colour, _ in self.outlines(layers)]
        return framed(plan, pixels, box, []), framed(plan, pixels, box, marks) if marks else None

    def report_values(self, draft: Draft) -> dict[str, Any]:
        """Return the territory's area, the tables by zone, the further listings and the map's legend."""
        columns = self.zone_columns(draft)
        levels = [level for level in draft.zones["level"].unique() if level != TERRITORY]
        listed = {title: draft.rows(*names) for title, names in self.listed.items()}
        return {
            "area": draft.zones["area_ha"].iloc[0],
            "levels": [_level(draft, level, columns) for level in levels],
            "listed": {title: as_records(rows) for title, rows in listed.items() if len(rows)},
            "notes": self.notes,
            "marks": [(colour, name) for shapes, colour, name in self.outlines(draft.layers) if len(shapes)],
        }

    def write_public(self, draft: Draft, folder: Path) -> None:
        """Write the GeoPackage of the zones."""
        write_zones(draft, folder / ZONES)

    def write_confidential(self, draft: Draft, folder: Path) -> None:
        """Write the GeoPackage of the features."""
        write_layers(draft, folder)

    def zones_of(self, vintage: Vintage) -> gpd.GeoDataFrame:
        """Return the zones with their outlines."""
        return published_zones(vintage)

    def is_traceable(self, store: Store, lineage: Lineage) -> bool:
        """Also check the imagery, the territory and each tile's map."""
        return is_traceable(store, lineage)

    def describe_inputs(self, lineage: Lineage) -> list[str]:
        """List the scenes, and those that were left out."""
        imagery = lineage["imagery"]
        used = [f"  {own['acquired']} {own['id']} {own['href']} {own['note']}".rstrip() for own in imagery["scenes"]]
        unused = [
            f"  {own['acquired']} {own['id']} left out: it {own['reason']}" for own in imagery.get("left_out", [])
        ]
        return ["", f"Scenes, which show {imagery['coverage']:.1%} of the territory", *used, *unused]


def whole_pixels(points: np.ndarray, box: GeoBox) -> np.ndarray:
    """Return rows of x and y as rows of a column and a row, for drawing."""
    return np.column_stack(~box.affine @ tuple(points.T)).clip(-1e6, 1e6).astype(np.int32)


@lru_cache(maxsize=4)
def _features(store: Store, key: str) -> gpd.GeoDataFrame:
    return read_features(store, key)


def _level(draft: Draft, level: str, columns: pd.DataFrame) -> dict[str, Any]:
    """Return one level's table, with a column for each of some rows of the territory."""
    zones = draft.zones[draft.zones["level"] == level]
    # Every territory of a sum is listed, as all of France's départements are.
    of_parts = "combination" in draft.lineage and level == draft.lineage["combination"]["level"]
    listed = zones if of_parts or len(zones) <= MOST_ZONES else zones.nlargest(MOST_ZONES, "area_ha")
    rows = draft.rows(*columns["indicator"], level=level)
    keys = list(zip(columns["indicator"], columns["category"], strict=True))
    rows = rows[rows["territory"].isin(listed["code"])]
    cells = {(row["territory"], row["indicator"], row["category"]): row for row in as_records(rows)}
    lines = [
        {**zone, "names": zone_names(zone["name"]), "cells": [cells.get((zone["code"], *key)) for key in keys]}
        for zone in listed[["code", "name", "area_ha"]].to_dict("records")
    ]
    return {"name": level, "columns": as_records(columns), "lines": lines, "hidden": len(zones) - len(listed)}
