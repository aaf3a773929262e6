"""A simulated land-use draft of a country's size, with a figure of each kind and names that a reader may mistake."""

import html
import re
from dataclasses import asdict, replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from eo_stats.core.nomenclatures import load_nomenclature
from eo_stats.core.periods import Month
from eo_stats.earth.land_use.names import with_class_names
from eo_stats.estimation.table import finish
from eo_stats.pipeline.product import product_named
from eo_stats.publication.draft import Draft
from eo_stats.publication.revisions import revisions
from eo_stats.publication.vintage_files import write_files
from eo_stats.publication.vintages import joined

LAND_USE = product_named("land_use").presentation
ZONES = {"total": "Pays <b>", "01": "=1+1 (part)", "2E3": "Saint-Remy-en-Bouzemont-Saint-Genest-et-Isson; 'a' \"b\""}
#: The value of every figure that may not be quoted, now and in the vintage before.
UNQUOTABLE, UNQUOTABLE_BEFORE = 7_777_777.0, 6_666_666.0
REASON = "=Relecture <i>des points</i> {de l'été}"


def table_of(nomenclature, period, unquotable, shift=0.0):
    """Every indicator's first category is unreliable, and its second a model's with a CV above 30 %."""
    categories = {"area": nomenclature.codes, "area_group": [group.code for group in nomenclature.groups]}
    parts = []
    for zone in ZONES:
        for indicator, codes in categories.items():
            value = 10_000_000 + shift + 123_456.0 * np.arange(len(codes))
            rows = pd.DataFrame({"category": codes, "value": value, "se": value / 500, "quality": "good"})
            rows.loc[rows.index < 2, ["value", "se"]] = unquotable, 3_000_000
            rows["quality"] = (["unreliable", "modelled"] + ["good"] * len(codes))[: len(codes)]
            rows = rows.assign(ci_low=rows["value"] - 2 * rows["se"], ci_high=rows["value"] + 3 * rows["se"])
            level = "territory" if zone == "total" else "commune"
            parts.append(rows.assign(territory=zone, level=level, indicator=indicator, unit="ha", map_count=1.1e7))
    for indicator in ("overall_accuracy", "users_accuracy", "producers_accuracy"):
        codes = ["total"] if indicator == "overall_accuracy" else nomenclature.codes
        shares = {"value": 0.7777, "se": 0.1, "ci_low": 0.412, "ci_high": 1.0, "quality": "unreliable", "unit": "ratio"}
        parts.append(pd.DataFrame({"category": codes, "territory": "total", "indicator": indicator, **shares}))
    table = finish(parts, period=period, data="simulated", method="stratified", n=90_000, n_category=12_000)
    table = table.assign(territory_name=table["territory"].map(ZONES), response_rate=0.95, coverage=0.9)
    return with_class_names(table, nomenclature)


def draft_of(name="teruti13"):
    """Return vintage 2 of April 2024, after a March that another model made."""
    nomenclature = load_nomenclature(name)
    count = len(nomenclature.codes)
    scenes = [{"id": "S2", "sensor": "sentinel-2", "acquired": "2024-04-01"}]
    lineage = {"name": ZONES["total"], "simulated": True, "credits": [], "eo_stats": "1", "lonely_strata": 0}
    lineage |= {"classes": list(map(asdict, nomenclature.classes)), "confusion": np.ones((count + 1, count)).tolist()}
    lineage |= {"imagery": {"coverage": 0.9, "month_coverage": 0.8, "scenes": scenes}}
    lineage |= {"sample": {"number": 1, "origin": "run", "period": "2023-08"}}
    lineage |= {"model": {"label": "cover/2", "architecture": "unet", "run_id": ""}}
    zones = {"level": ["territory", "commune", "commune"], "code": list(ZONES), "name": list(ZONES.values())}
    zones = gpd.GeoDataFrame(zones | {"area_ha": 5.5e7}, geometry=shapely.box(range(3), 0, range(1, 4), 1), crs=2154)
    table = table_of(nomenclature, "2024-04", UNQUOTABLE)
    before = table_of(nomenclature, "2024-03", UNQUOTABLE_BEFORE, shift=-50_000)
    changes = revisions(before, table)
    changes = changes.assign(from_labels=changes["revision"], from_model=0.0, from_code=np.nan)
    months = [(before, 1, lineage | {"model": {"label": "cover/1"}}), (table, 2, lineage)]
    series = joined([(rows[rows["level"] == "territory"], number, own) for rows, number, own in months])
    draft = Draft(LAND_USE.subject, Month(2024, 4), table, zones, lineage, number=2, revisions=changes, series=series)
    return replace(draft, reason=REASON, published="2024-05-20T08:00:00+00:00")


def written(draft, folder):
    folder.mkdir(exist_ok=True)
    write_files(draft, LAND_USE, folder)
    return folder


def text_of(page):
    """Return what a page says, with ordinary spaces."""
    body = re.sub(r"<style>.*?</style>", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())
