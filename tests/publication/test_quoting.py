import math
import re

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pysdmx.io import get_datasets

from eo_stats.publication.charts import interval_chart, series_chart
from eo_stats.publication.masking import masked
from eo_stats.publication.quoting import quoted, with_quote
from eo_stats.publication.revisions import quoted_revisions, revisions
from eo_stats.publication.score_quoting import with_score_quotes
from eo_stats.publication.summary import summary
from tests.publication.drafts import UNQUOTABLE, draft_of, text_of

NAN = math.nan
# The two values, their difference and the unreliable accuracies, however they are written.
WITHHELD = re.compile(r"(?<![\d.,])(7\D?777\D?777|6\D?666\D?666|1\D?111\D?111|77[.,]8\W%|0[.,]7777)")


@pytest.mark.parametrize(
    ("quality", "value", "cv", "has_interval", "quote"),
    [
        ("good", 5, 0.1, True, "figure"),
        ("caution", 5, 0.3, True, "figure"),
        ("unreliable", 5, 0.05, True, "interval"),
        ("unreliable", 5, NAN, False, "nothing"),
        ("modelled", 5, 0.3, True, "figure"),
        ("modelled", 5, 0.31, True, "interval"),
        ("nowcast", 0, NAN, True, "interval"),
        ("map_count", 5, NAN, False, "indicative"),
        ("synthetic", 5, NAN, False, "indicative"),
        ("missing", NAN, NAN, False, "nothing"),
        ("suppressed", NAN, NAN, False, "nothing"),
    ],
)
def test_the_rule(quality, value, cv, has_interval, quote):
    errors = dict.fromkeys(["se", "ci_low", "ci_high"], 1.0 if has_interval else NAN)
    (row,) = quoted(pd.DataFrame([{"quality": quality, "value": float(value), "cv": cv, **errors}])).itertuples()
    assert (row.quote, row.value == value) == (quote, quote in ("figure", "indicative"))


def test_no_file_for_people_has_a_figure_that_may_not_be_quoted(country):
    texts = {page.name: page.read_text(encoding="utf-8") for page in country.glob("*.html")}
    texts |= {name: (country / name).read_text(encoding="utf-8") for name in ("indicators-fr.csv", "revisions.csv")}
    texts |= {sheet.title: str(list(sheet.values)) for sheet in openpyxl.load_workbook(country / "indicators.xlsx")}
    texts["zones"] = gpd.read_file(country / "indicators.gpkg", layer="commune").to_csv()
    texts["terminal"] = str(summary(draft_of().table, ["area"]))
    assert len(texts) == 15
    assert [name for name, text in texts.items() if WITHHELD.search(text)] == []


def test_each_gives_the_interval_instead(country):
    low, high = UNQUOTABLE - 6e6, UNQUOTABLE + 9e6
    assert "Artificial land 1 777 777 to 16 777 777 ha" in text_of(country / "report.html")
    assert "Sols bâtis ns 3 000 000 1 777 777 à 16 777 777" in text_of(country / "report-fr.html")
    sheets = openpyxl.load_workbook(country / "indicators.xlsx").worksheets
    assert [sheet["D6"].value for sheet in sheets[:4]] == ["ns", 3e6, low, high]
    zone = gpd.read_file(country / "indicators.gpkg", layer="commune").iloc[0]
    assert (zone["ci_low_11"], zone["ci_high_11"], zone["area_13"]) == (low, high, 10_246_912)
    assert summary(draft_of().table, ["area"])[0][2:4] == ["interval only", "1,777,777.0 to 16,777,777.0"]


def test_files_for_machines_keep_every_value_and_say_what_may_be_quoted(country):
    tables = [
        pd.read_csv(country / "indicators.csv"),
        pd.read_parquet(country / "indicators.parquet"),
        gpd.read_file(country / "indicators.gpkg", layer="indicator_table"),
    ]
    for table in tables:
        assert table["value"].notna().all()
        assert table["quote"][:3].tolist() == ["interval", "interval", "figure"]
    (dataset,) = get_datasets(country / "sdmx-data.csv", country / "sdmx-structure.xml")
    assert dataset.data["QUOTE"].tolist() == tables[0]["quote"].tolist()
    assert dataset.data["OBS_STATUS"][:3].tolist() == ["U", "U", "A"]
    assert float(dataset.data["OBS_VALUE"][0]) == UNQUOTABLE


def test_a_revision_gives_back_no_figure_that_is_unquotable_on_one_side():
    after = draft_of().table[2:3]
    changes = revisions(after.assign(value=1.0, quality="unreliable"), after)
    (row,) = quoted_revisions(changes.assign(from_labels=changes["revision"])).itertuples()
    assert row.value == after["value"].item()
    assert np.isnan([row.value_before, row.revision, row.from_labels]).all()


@pytest.mark.parametrize("left_out", [False, True])
def test_a_figure_that_becomes_secret_leaves_no_trace_in_the_revisions(left_out):
    before = with_quote(draft_of().table[:3])
    after = masked(before.assign(suppression=["", "", "primary"]))
    assert after["quote"].tolist() == ["interval", "interval", "nothing"]
    changes = revisions(before, after[:2] if left_out else after, protected=True)
    assert changes.select_dtypes("number").isna().all(axis=None)
    assert changes[["label_fr", "quote", "quote_before"]].to_numpy().tolist() == [
        ["Autres sols artificialisés", "nothing", "nothing"]
    ]


def test_a_comparison_judges_an_accuracy_by_class_as_a_vintage_does():
    sides = [("a", "", 9), ("b", "", 10), ("b", "a", 10)]
    scores = [(*side, metric) for metric in ("users_accuracy", "variance_saved") for side in sides]
    table = pd.DataFrame(scores, columns=["model", "less", "n_category", "metric"])
    table = table.assign(category="31", value=0.9, se=0.05, ci_low=0.7, ci_high=1.0)
    assert with_score_quotes(table)["quote"].tolist() == ["interval", "figure", "interval", *["figure"] * 3]
    assert set(with_score_quotes(table.assign(category="total"))["quote"]) == {"figure"}


def test_charts_show_every_interval_and_place_no_unquotable_figure():
    draft = draft_of()
    marks = interval_chart(draft.rows("area"))["marks"]
    # From 0.5 % to 100 % wide, each takes a tenth of the axis or more.
    assert min(mark["ci_high"] - mark["ci_low"] for mark in marks) > 10
    assert [math.isnan(mark["value"]) for mark in marks[:3]] == [True, True, False]
    points = series_chart(draft.series.query("indicator == 'area' and category == '11'"))["points"]
    assert [(math.isnan(point["y_value"]), point["y_ci_low"] > 0) for point in points] == [(True, True)] * 2
