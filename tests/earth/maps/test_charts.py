import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eo_stats.api import Project
from eo_stats.core.workspace import Workspace
from eo_stats.earth.maps.charts import draw_chart
from eo_stats.earth.maps.choropleth import class_limits
from eo_stats.earth.views.map_presentation import MapPresentation
from eo_stats.pipeline.product import product_named
from eo_stats.publication.captions import Captions
from eo_stats.publication.press_charts.marks import quotable
from eo_stats.publication.press_charts.page import save
from eo_stats.publication.press_charts.request import ChartRequest
from eo_stats.publication.press_charts.scales import in_words, round_number
from eo_stats.publication.vintages import Vintage, Vintages
from tests.helpers import invoke, rows

NAN = float("nan")


def chart(home, product="land_use", **asked):
    return draw_chart(Workspace.open(home).store, product_named(product), ChartRequest(**asked))


def words(figure):
    save(figure, [Path("chart.svg")])
    return " ".join("".join(text.itertext()) for text in ElementTree.parse("chart.svg").findall(".//{*}text"))


def drawn(figure, kind):
    return figure.findobj(lambda artist: artist.get_gid() == kind)


def alter_tables(monkeypatch, alter):
    real = Vintage.table
    monkeypatch.setattr(Vintage, "table", lambda vintage, **equal: alter(real(vintage, **equal)))


@pytest.mark.parametrize(
    ("quality", "cv", "unit", "figures", "expected"),
    [
        ("good", 0.1, "ha", (1234.5, 999, 1400), "1\u202f234 (999,0 à 1\u202f400)"),
        ("good", 0.1, "ratio", (0.25, 0.2, 0.3), "25,0 (20,0 à 30,0)"),
        ("nowcast", 0.2, "ha", (-5, -7, -3), "\u22125,0 (\u22127,0 à \u22123,0)"),
        ("nowcast", 0.4, "ha", (5, 1, 9), "1,0 à 9,0"),
        ("modelled", NAN, "trees", (0, 0, 9), "0 à 9"),
        ("unreliable", 0.1, "ha", (5, 1, 9), "1,0 à 9,0"),
        ("unreliable", 0.5, "ha", (5, NAN, NAN), "Non disponible"),
        ("map_count", NAN, "ha", (5, NAN, NAN), "5,0"),
        ("missing", NAN, "ha", (NAN, NAN, NAN), "Non disponible"),
        ("suppressed", NAN, "ha", (NAN, NAN, NAN), "Secret statistique"),
    ],
)
def test_a_figure_is_written_as_far_as_it_may_be_quoted(quality, cv, unit, figures, expected):
    row = {"quality": quality, "cv": cv, "unit": unit} | dict(zip(("value", "ci_low", "ci_high"), figures, strict=True))
    row["se"] = (row["ci_high"] - row["ci_low"]) / 4
    assert in_words(quotable(pd.DataFrame([row])).iloc[0], Captions("fr")) == expected


def test_ticks_keep_their_decimals_in_french():
    written = [round_number(value, Captions("fr")) for value in (12500, 0.1 + 0.2, -0.005, -1e-17)]
    assert written == ["12\u202f500", "0,3", "\u22120,005", "0"]


@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 4)), min_size=1, max_size=40))
def test_no_class_of_a_map_is_empty_or_holds_both_signs(values):
    values = np.array(values)
    limits = class_limits(values)
    classes = np.searchsorted(limits, values, "right")
    assert set(classes) == set(range(len(limits) + 1))
    assert len(limits) <= 5
    assert not set(classes[values < 0]) & set(classes[values >= 0])


def test_a_series_draws_the_published_values_and_intervals(home):
    figure = chart(home, categories=["forêts"], language="fr")
    published = rows(Project(home).series()).query("category == '31'")
    assert sorted(np.concatenate([line.get_ydata() for line in drawn(figure, "values")])) == sorted(published["value"])
    (bars,) = drawn(figure, "intervals")
    assert np.array(bars.get_segments())[..., 1].tolist() == published[["ci_low", "ci_high"]].to_numpy().tolist()
    said = words(figure)
    for text in ("Forêts", "juin 2023 \u2013 juin 2024", "en hectares", "Données simulées", "95 %", "Source"):
        assert text in said


def test_nowcasts_breaks_and_a_redrawn_zone_are_marked(home, monkeypatch):
    assert not drawn(chart(home, categories=["31"], zone="S01"), "break")
    first, last = Vintages(Workspace.open(home).store, "land_use").each_month()
    merged = replace(last, record=last.record | {"territory": "other zones"})
    zones = Project(home).zones("land-use")
    monkeypatch.setattr(Vintages, "each_month", lambda _: [first, merged])
    monkeypatch.setattr(MapPresentation, "zones_of", lambda _, own: zones.assign(area_ha=200 if own is merged else 100))
    alter_tables(monkeypatch, lambda table: table.assign(quality="nowcast", cv=0.1))
    figure = chart(home, categories=["31"], zone="S01")
    assert [line.get_xdata()[0] for line in drawn(figure, "break")] == [11.5]
    assert [line.get_markerfacecolor() for line in drawn(figure, "values")] == ["white"]
    assert "Nowcast" in words(figure)


@pytest.mark.parametrize("asked", [{"categories": ["31"]}, {"kind": "map", "categories": ["31"]}, {"kind": "flows"}])
def test_nothing_in_a_chart_depends_on_a_value_that_is_too_uncertain(home, monkeypatch, asked):
    files = []
    for seed in (1, 2):
        random = np.random.default_rng(seed)
        with monkeypatch.context() as patch:
            alter_tables(
                patch,
                lambda table, random=random: table.assign(
                    quality="unreliable", value=table["value"] * random.uniform(0.1, 9, len(table))
                ),
            )
            assert "interval only" in words(chart(home, **asked))
        # The names of clip paths follow the layout's last bits.
        files.append(re.sub(r"p[0-9a-f]{10}", "", Path("chart.svg").read_text()))
    assert files[0] == files[1]


@pytest.mark.parametrize(("quality", "said"), [("suppressed", "confidentiality"), ("missing", "available")])
@pytest.mark.parametrize("kind", ["series", "map"])
def test_a_suppressed_or_missing_figure_is_explained_and_not_drawn(home, monkeypatch, kind, quality, said):
    alter_tables(monkeypatch, lambda table: table.assign(quality=quality, value=NAN, ci_low=NAN, ci_high=NAN))
    figure = chart(home, "orchards", kind=kind)
    assert not drawn(figure, "values")
    assert not any(len(zones.get_paths()) for zones in drawn(figure, "coloured"))
    assert said in words(figure)


def test_a_share_divides_the_figure_and_its_interval_by_the_zone(home):
    figure = chart(home, kind="map", categories=["21"], share=True)
    areas = Project(home).zones("land-use").set_index("code")["area_ha"]
    published = rows(Project(home).indicators("land-use"), level="commune").query("category == '21'")
    expected = 100 * published["ci_high"].to_numpy() / areas[published["territory"]].to_numpy()
    assert sorted(bar[1, 0] for bar in drawn(figure, "intervals")[0].get_segments()) == pytest.approx(sorted(expected))


def test_flows_keep_to_a_class_and_give_the_published_intervals(home):
    flows = rows(Project(home).indicators("land-use"), "flow").query("value > 0 and category != '11>11'")
    flows = flows[flows["category"].str.contains("11")]
    figure = chart(home, kind="flows", categories=["Buildings"])
    assert sorted(bar[1, 0] for bar in drawn(figure, "intervals")[0].get_segments()) == sorted(flows["ci_high"])
    assert "classes \u2013 Buildings" in words(figure)


def test_a_users_text_stays_text(home, monkeypatch):
    text = r"$\oops$ <b>&{x}"
    alter_tables(monkeypatch, lambda table: table.assign(label_en=f"{text}\x0b", territory_name=text))
    assert words(chart(home, categories=["31", "21"], title=text)).count(text) == 4


def test_a_chart_that_cannot_be_made_says_why_and_writes_nothing(home):
    for options, said in (
        (("--kind", "pie"), "series, map, flows"),
        (("--indicator", "aera"), "Did you mean 'area'"),
        (("--category", "Forets!"), "Did you mean"),
        (("--indicator", "flow"), "too many"),
        (("--from", "2025-01"), "2023-06, 2024-06"),
        (("--share",), "--share"),
        (("--kind", "map"), "--category"),
        (("--kind", "map", "--level", "canton"), "no level 'canton'"),
        (("--kind", "map", "--indicator", "forest_share", "--share"), "not an area"),
        (("--kind", "flows", "--period", "2023-06"), "no published flows"),
        (("--out", "b.pdf"), "b.pdf"),
        (("--category", "31", "--out", "drome/eo-stats.toml/b.png"), "cannot be written"),
    ):
        invoke("export", "chart", "land-use", "--out", "a.svg", *options, home=home).refused(said)
    assert [path.name for path in Path().iterdir()] == [home.name]
