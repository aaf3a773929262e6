import ast
import csv
import io
import re
import shutil
import string
import tomllib
from pathlib import Path

import jinja2
import openpyxl
import pandas as pd
import pytest
from jinja2 import nodes

import eo_stats
from eo_stats.core.csv_output import to_french_csv
from eo_stats.core.errors import DesignError, SourceError
from eo_stats.core.languages import both
from eo_stats.core.periods import Month
from eo_stats.core.store import Store
from eo_stats.estimation.design import Design
from eo_stats.pipeline.failures import FailedRuns, reasons_of
from eo_stats.pipeline.product import all_products
from eo_stats.publication import indicator_names
from eo_stats.publication.dates import day_name
from eo_stats.publication.methods import METHODS
from eo_stats.publication.revisions import CAUSES
from tests.publication.drafts import REASON, ZONES, draft_of, text_of, written
from tests.workbench.browsing import chromium

PACKAGE = Path(eo_stats.__file__).parent
#: What a template may hold outside `say`, since it is the same in both languages.
NEUTRAL = {"CV", "ha", "eo", "stats", "UTC", "kappa"}


def faults_in(pair):
    """Return what is wrong with a text: a side that is missing, a sentence left in English, or a lost field."""
    if len(pair) != 2 or not all(isinstance(side, str) for side in pair) or bool(pair[0]) != bool(pair[1]):
        return [pair]
    fields = [{name for _, name, _, _ in string.Formatter().parse(side) if name} for side in pair]
    untranslated = pair[0] == pair[1] and len(pair[0].split()) > 2
    return [pair] if untranslated or fields[0] != fields[1] else []


def template_faults(source):
    tree = jinja2.Environment().parse(source)
    calls = [call for call in tree.find_all(nodes.Call) if getattr(call.node, "name", "") == "say"]
    faults = [fault for call in calls for fault in faults_in([getattr(own, "value", None) for own in call.args])]
    markup = re.sub(r"\{% block script %\}\w*|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", " ", source, flags=re.DOTALL)
    spoken = re.findall(r'\b(?:alt|title|aria-label)="([^"]*)"', markup)
    bare = re.sub(r"<style>.*?</style>|<[^>]*>|&\w+;", " ", markup, flags=re.DOTALL)
    return faults + sorted(set(re.findall(r"[^\W\d_]{2,}", " ".join([bare, *spoken]))) - NEUTRAL)


def test_every_text_of_a_template_has_its_french():
    pages = {str(path.relative_to(PACKAGE)): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.html")}
    assert len(pages) > 15
    assert {name: faults for name, source in pages.items() if (faults := template_faults(source))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "<p>Areas</p>",
        '<img alt="Map">',
        '{{ say("Areas") }}',
        '{{ say("Areas", "") }}',
        '{{ say("In {month}", "En juin") }}',
        '{{ say("Areas by class", "Areas by class") }}',
    ],
)
def test_a_text_without_its_french_would_be_noticed(source):
    assert template_faults(source)


def test_every_text_of_the_code_has_its_french():
    pairs = list(tomllib.loads((PACKAGE / "workbench/words.toml").read_text(encoding="utf-8")).values())
    for path in PACKAGE.rglob("*.py"):
        if "both(" in (source := path.read_text(encoding="utf-8")):
            calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
            calls = [call for call in calls if getattr(call.func, "id", "") == "both"]
            pairs += [[own.value for own in call.args] for call in calls if isinstance(call.args[0], ast.Constant)]
    tables = [value for name, value in vars(indicator_names).items() if name.isupper() and isinstance(value, dict)]
    tables += [CAUSES, *(product.presentation.subject.indicators for product in all_products())]
    pairs += [names for table in tables for names in table.values()]
    pairs += [(name, method.french_name) for name, method in METHODS.items()]
    assert len(pairs) > 300
    assert [fault for pair in pairs for fault in faults_in(pair)] == []
    assert indicator_names.FLAGS.keys() == indicator_names.QUALITIES.keys()


def test_french_gets_its_spaces_and_elisions_and_a_users_text_is_left_alone():
    said = both("{name}: from {month}", "{name} : à partir de {month}", name="{a} : b", month=("August", "août"))
    assert said == ("{a} : b: from August", "{a} : b\u00a0: à partir d'août")
    assert [day_name(day, "fr") for day in ("2024-08-01", "2024-08-02T10:00")] == ["1er août 2024", "2 août 2024"]


def test_the_french_report_has_french_words_numbers_and_months_and_each_links_to_the_other(country):
    french = text_of(country / "report-fr.html")
    for said in (
        "Occupation du sol : Pays <b>, avril 2024",
        "Données simulées",
        "90,0 %",
        "avr. 2024",
        "(partie)",
        REASON,
    ):
        assert said in french
    assert "résultats d'août 2023" in french
    assert not re.search(r"\d\.\d|\b(the|of|and|to|Forests)\b", french)
    assert "Part de la révision due à Unité Observations Autres sols artificialisés ha 50 000" in french
    for name, other in (("report", "report-fr"), ("report-fr", "report"), ("quality-fr", "quality")):
        assert f'href="{other}.html"' in (country / f"{name}.html").read_text(encoding="utf-8")


def test_the_workbook_has_both_languages_and_the_reason_as_text(country):
    book = openpyxl.load_workbook(country / "indicators.xlsx")
    assert book.worksheets[0]["A1"].value.endswith(
        "avril 2024 (édition 2) / Land use: Pays <b>, April 2024 (vintage 2)"
    )
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {REASON, "peu fiable / unreliable", "proportion / ratio", "Observations / Labels"} <= {
        cell.value for cell in cells
    }
    assert "f" not in {cell.data_type for cell in cells}


def test_the_french_csv_keeps_excel_from_converting_or_running_a_text(country):
    content = (country / "indicators-fr.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfNiveau;Code;Nom;")
    lines = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=";"))
    assert {line["Code"] for line in lines} == {"total", '="01"', '="2E3"'}
    assert {line["Nom"] for line in lines} == {ZONES["total"], "'=1+1 (partie)", ZONES["2E3"]}
    wanted = {"Période": '="2024-04"', "Valeur": "10246912", "Écart-type": "20493,824", "Données": "simulées"}
    assert wanted.items() <= lines[2].items()
    awkward = pd.DataFrame({"a": ["Vrai", '1"&A1&"', None], "b": pd.array([-3, None, 1], "Int64")})
    assert to_french_csv(awkward).decode("utf-8-sig") == 'a;b\r\n="Vrai";-3\r\n"1""&A1&""";\r\n;1\r\n'


def test_the_reason_for_a_held_run_is_kept_in_both_languages(tmp_path):
    with pytest.raises(DesignError) as refusal:
        Design.of(pd.DataFrame({"stratum": ["a", "a"]}), pd.DataFrame({"stratum": ["a", "b"], "n_units": 9}))
    failures, june = FailedRuns(Store(str(tmp_path)), "land_use"), Month(2024, 6)
    reasons = {
        refusal.value.messages: "La strate b n'a aucune unité observée",
        SourceError("https://me:secret@host/a failed.").messages: "Relancez plus tard. Détail, en anglais",
        "As an earlier release wrote it.": "As an earlier release wrote it.",
    }
    for reason, french in reasons.items():
        failures.record(june, reason, "")
        assert french in reasons_of(failures.of(june))[1]
        assert "secret" not in str(failures.of(june))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_nothing_is_wider_than_a4(country, tmp_path):
    pages = [*country.glob("*.html"), written(draft_of("corine44"), tmp_path) / "report-fr.html"]
    with chromium() as browser:
        # 210 mm, less the margins.
        page = browser.new_page(viewport={"width": int(182 / 25.4 * 96), "height": 1000})
        page.emulate_media(media="print")
        for path in pages:
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth - innerWidth") == 0, path
            lefts = page.locator("svg text").evaluate_all("all => all.map(own => own.getBoundingClientRect().left)")
            assert min(lefts, default=0) >= 0, path
