import re
from dataclasses import replace

import pytest

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.samples.agreement import recorded_agreement
from eo_stats.pipeline.samples.versions import Samples
from eo_stats.publication.quality_report import quality_values
from tests.helpers import produce
from tests.publication.drafts import REASON, draft_of, text_of, written


def sections(page):
    return dict(re.findall(r"S\.([\d.]+) (.*?)(?= S\.\d|$)", text_of(page)))


def test_each_heading_is_filled_from_the_lineage_and_the_table_or_said_to_be_unknown(country):
    english, french = (sections(country / name) for name in ("quality.html", "quality-fr.html"))
    assert english.keys() == french.keys() >= {str(number) for number in range(1, 19)}
    expected = {
        "12.3": "territory 13 11 0 2 0 0 commune 26 22 0 4 0 0",
        "13.2": "Forests ha 10 987 648 21 975 10 943 697 to 11 053 574 0.2 %",
        "13.3.1": "shows 90.0 % of the territory. Without the earlier months that fill its gaps, it shows 80.0 %",
        "13.3.2": "Unknown The agreement was not recorded",
        "13.3.3": "response rate is 95.0 %",
        "14.1": "20 May 2024. Days since the end of the period: 20.",
        "14.2": "Unknown",
        "15.2": "March 2024 stratified cover/1 sentinel-2 April 2024 stratified cover/2",
        "17.2": f"{REASON} Figures that differ: 48.",
    }
    assert {code: english[code] for code, said in expected.items() if said not in english[code]} == {}
    assert "taux de réponse pondéré est de 95,0 %" in french["13.3.3"]


def test_a_map_count_claims_no_precision_and_no_response(tmp_path):
    draft = draft_of()
    table = draft.table.query("unit == 'ha'").assign(quality="map_count", method="map count")
    table[["se", "cv", "ci_low", "ci_high", "response_rate"]] = float("nan")
    lineage = {key: value for key, value in draft.lineage.items() if key != "confusion"} | {"sample": None}
    said = sections(written(replace(draft, table=table, lineage=lineage, revisions=None), tmp_path) / "quality.html")
    assert [code for code in ("13.2", "13.3.2", "13.3.3", "13.3.4", "17.2") if "Unknown" not in said[code]] == []


def test_it_is_never_made_from_confidential_figures():
    draft = draft_of()
    with pytest.raises(ValueError, match="confidential"):
        quality_values(replace(draft, table=draft.table.assign(suppression="")))


def test_the_interpreters_agreement_is_given_from_ten_units_and_names_nobody(home):
    workspace, june = Workspace.open(home), Month(2023, 6)
    sample = Samples(workspace.store, "land_use").latest()
    names = sample.units.index[:10]
    first = {name: {"ref_class": "31" if place < 5 else "21"} for place, name in enumerate(names)}
    sample.add_annotation(june, "Anaïs", first)
    sample.add_annotation(june, "Benoît", {name: first[name] for name in names[1:]})
    assert recorded_agreement(workspace, product_named("land_use").sampling, sample.number, june) == {"twice": 9}
    sample.add_annotation(june, "Benoît", {names[0]: {"ref_class": "21"}})
    vintage = produce(home, "land_use", "2023-06")
    assert vintage.lineage["agreement"] == {"twice": 10, "agreement": 0.9, "kappa": 0.8}
    page = home / "store" / vintage.key / "quality-fr.html"
    assert re.search("10 points.*90,0 %.*0,80", sections(page)["13.3.2"])
    assert "Benoît" not in text_of(page)
