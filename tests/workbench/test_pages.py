"""Chromium against `eo-stats up`, with Airflow's real scheduler."""

import re
import shutil
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

import eo_stats.workbench
from eo_stats.api import Project
from eo_stats.core.periods import Month
from eo_stats.pipeline.samples.versions import sample_of
from tests.conftest import free_ports
from tests.helpers import command, edit, rows, train
from tests.workbench.browsing import chromium, signed_in, up

pytestmark = [
    pytest.mark.slow,
    pytest.mark.browser,
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed"),
]
expect.set_options(timeout=60_000)
A_RUN = 300_000
FIGURE = "product=land_use&period=2023-06&vintage=1&level=commune&indicator=area&category=31"
DESK = "product=land_use&period=2023-06&sample=1"


class Site:
    def __init__(self, home, url, browser, process):
        self.home, self.url, self.process, self._browser, self.faults = home, url, process, browser, []

    def page(self, name, locale="en-GB"):
        page = signed_in(self._browser, self.home, self.url, name, locale)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on(
            "request", lambda sent: sent.url.startswith((self.url, "data:", "blob:")) or self.faults.append(sent.url)
        )
        return page


@pytest.fixture(scope="module")
def running(produced, tmp_path_factory):
    home, ports = shutil.copytree(produced, tmp_path_factory.mktemp("up") / "a workspace"), free_ports(6)[-2:]
    edit(home, 'name = "Simulated valley"', 'name = "<i>Valley</i>"', "[land_use]", "[land_use]\nlabel_twice = 1")
    train(home, "land_use", steps=2)
    with (
        up(home, *ports, "ana:user", "ben:user", "eve:viewer", "ida:viewer+confidential") as process,
        chromium() as browser,
    ):
        yield Site(home, f"http://127.0.0.1:{ports[0]}", browser, process)


@pytest.fixture
def site(running):
    yield running
    faults, running.faults = running.faults, []
    assert not faults


def routes():
    """Every route, read from the source so that a new one cannot be forgotten."""
    for path in Path(eo_stats.workbench.__file__).parent.glob("*.py"):
        prefix = "".join(re.findall(r'APIRouter\(prefix="(.*)"\)', path.read_text()))
        for method, route in re.findall(r'@(?:router|_routes|app)\.(get|post)\("(.*?)"', path.read_text()):
            yield method, prefix + route.format(product="land_use", period="2023-06", number=1, name="report.html")


def test_all_is_on_loopback_and_every_route_refuses_without_a_login(site):
    family = site.process.children(recursive=True)
    assert {own.laddr.ip for member in family for own in member.net_connections() if own.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert (site.home / "airflow/passwords.json").stat().st_mode & 0o077 == 0
    answers = [
        requests.request(method, f"{site.url}/eo-stats{territory}{path}", headers={"X-EO-Stats": "1"}, timeout=60)
        for method, path in routes()
        for territory in ("", "/in/drome")
    ]
    assert len(answers) > 30
    assert {answer.status_code for answer in answers} == {401}
    command("up", home=site.home).refused("already running")


def test_a_viewer_reads_but_cannot_write_and_no_one_reads_outside_the_store(site):
    eve, admin = site.page("eve").request, site.page("admin").request
    assert eve.get("land_use/2023-06/1/indicators.csv").ok
    assert eve.get(f"labelling/next?{DESK}").status == 403
    for method, path in routes():
        if method == "post":
            assert eve.post(f".{path}?{DESK}", headers={"X-EO-Stats": "1"}, data={"unit": "1"}).status == 403
            # As a form on another site would send it.
            assert admin.post(f".{path}?{DESK}", data={"unit": "1"}).status == 403
    assert eve.post(f"{site.url}/api/v2/dags/land_use/dagRuns", data={"logical_date": None}).status == 403
    up_there = "..%2F" * 4 + "eo-stats.toml"
    for path in (
        f"static/{up_there}",
        f"land_use/2023-06/1/{up_there}",
        "samples/2023-06/1/units.parquet",
        f"comparisons/land_use/1/{up_there}",
        f"map/outlines?{FIGURE}&level={up_there}",
        f"map/values?{FIGURE}&period={up_there}",
        f"zone?{FIGURE}&product=../samples",
    ):
        assert admin.get(path).status == 404, path
    asked = {"headers": {"X-EO-Stats": "1"}, "data": {"model": str(site.home)}}
    assert admin.post("comparisons/promote?product=land_use", **asked).status == 404


def test_the_results_lead_from_the_map_to_a_figures_lineage_in_both_languages(site):
    page = site.page("eve", "fr-FR")
    expect(page.locator("header > b")).to_have_text("<i>Valley</i>")
    expect(page.locator("#map")).to_have_attribute("data-imagery", "true")
    page.get_by_label("Classes", exact=True).check()
    expect(page.locator("#map")).to_have_attribute("data-findings", "true")
    page.locator("#find").fill("chimeres")
    page.keyboard.press("Enter")
    expect(page.locator("#zone h1")).to_contain_text("Les Chimères")
    page.locator("#whole").click()
    expect(page.locator("#zone h1")).not_to_contain_text("Les Chimères")
    page.locator("#map canvas").click()
    expect(page.locator("#zone h1")).to_contain_text("Les Chimères")
    expect(page.locator(".files a[href$='.html']")).to_have_text(["quality-fr.html", "report-fr.html"])
    rare = page.request.get(f"map/values?{FIGURE.replace('category=31', 'category=60')}").json()
    withheld = [zone for zone, quote in enumerate(rare["quote"]) if quote == "interval"]
    assert {(rare["value"][zone], rare["ci_high"][zone] > 0) for zone in withheld} == {(None, True)}
    page.get_by_role("button", name="English").click()
    page.locator("#zone tr.chosen a").click()
    expect(page.locator("h1")).to_have_text("Where this figure comes from")
    mlflow, _, run = page.locator("#mlflow-run a").get_attribute("href").partition("/#/runs/")
    assert (
        requests.get(f"{mlflow}/api/2.0/mlflow/runs/get", {"run_id": run}, timeout=60).json()["run"]["info"]["run_name"]
        == "land-cover/1 (unet)"
    )
    page.goto(f"{site.url}/plugin/eo-stats")
    expect(page.frame_locator("iframe").locator("#map")).to_have_attribute("data-zones", "6")


def test_places_and_hidden_figures_need_a_role_that_neither_viewing_nor_labelling_gives(site):
    project = Project(site.home)
    secret = project.indicators("orchards", confidential=True).query("suppression != '' and level == 'commune'").iloc[0]
    figure = f"product=orchards&period=2024-06&vintage=1&level=commune&indicator={secret['indicator']}"
    figure += f"&category={secret['category']}&code={secret['territory']}"
    view = "&".join(
        map("{}={}".format, ("west", "south", "east", "north"), project.zones("orchards").total_bounds, strict=True)
    )
    for name, entitled in (("ida", True), ("eve", False), ("ana", False)):
        page = site.page(name)
        for path in (
            "confidential/orchards/2024-06/1/orchards.gpkg",
            "confidential/land_use/2023-06/1/lineage.json",
            f"map/picture?{figure}&layer=findings&{view}",
        ):
            assert page.request.get(path).status == (200 if entitled else 403), path
        assert page.request.get("orchards/2024-06/1/orchards.gpkg").status == 404
        assert page.request.get("comparisons/orchards/1/report.html").status == (404 if entitled else 403)
        values = page.request.get(f"map/values?{figure}").json()
        assert (values["value"][values["code"].index(secret["territory"])] is not None) == entitled
        assert ("inputs/" in page.request.get(f"lineage?{figure}").text()) == entitled
        page.goto("?product=orchards")
        expect(page.locator("#zone h1")).to_be_visible()
        expect(page.locator("#findings, #confidential")).to_have_count(2 * entitled)
        if entitled:
            page.get_by_label("Trees and orchards").check()
            expect(page.locator("#map")).to_have_attribute("data-findings", "true")


def test_a_vintage_that_awaits_withdrawal_is_closed_to_viewers(site):
    store, name = Project(site.home).workspace.store, "published/orchards/2024-06/v1.json"
    record, eve, ida = store.read(name), site.page("eve"), site.page("ida")
    figure = "product=orchards&period=2024-06&vintage=1&level=commune&indicator=trees&category=total&code=S02"
    store.write(name, {key: value for key, value in record.items() if key != "confidential"})
    try:
        for path in (
            "orchards/2024-06/1/indicators.csv",
            f"zone?{figure}",
            f"map/values?{figure}",
            f"lineage?{figure}",
        ):
            assert (eve.request.get(path).status, ida.request.get(path).status) == (403, 200), path
        eve.goto("?product=orchards")
        expect(eve.locator("#due")).to_contain_text("eo-stats withdraw")
    finally:
        store.write(name, record)


def press(page, key):
    before = page.locator("#unit").filter(has_text=re.compile(r"\d")).text_content()
    page.keyboard.press(key)
    expect(page.locator("#unit")).not_to_have_text(before)
    return before


def test_labelled_points_change_the_estimate_after_a_rerun(site):
    project, ana, ben = Project(site.home), site.page("ana"), site.page("ben")
    water = lambda: rows(project.indicators("land-use", "2023-06")).set_index("category")["value"]["70"]  # noqa: E731
    before, shown = water(), ana.request.get(f"labelling/next?{DESK}").json()
    assert shown.keys() == {"name", "place", "rings", "dates"}
    assert (shown["dates"][0]["label"], len(shown["dates"][0]["chips"])) == (None, 2)
    ana.goto("labelling")
    key = ana.locator("[data-class='70']").get_attribute("data-key")
    done = [press(ana, key) for _ in range(12)]
    mistake = press(ana, "a")
    press(ana, "Backspace")
    assert press(ana, "?") == mistake
    ben.goto("labelling")
    assert [press(ben, own) for own in (key, key, key, "a")] == done[:4]
    expect(ben.locator("#agreement")).to_contain_text("4 labelled twice · agreement 75.0")
    sample = sample_of(project.workspace, "land_use")
    assert sample.labels(Month(2023, 6))["ref_class"].to_dict() == dict.fromkeys(done, "70")
    assert sample.annotations_by_unit(Month(2023, 6))[done[3]] == {
        "ana": {"ref_class": "70"},
        "ben": {"ref_class": "11"},
    }
    assert [date["label"] for date in ana.request.get(f"labelling/next?{DESK}&period=2024-06").json()["dates"]] == [
        "70",
        None,
    ]

    ana.goto("production")
    for month in ("2022-01", "2023-06"):
        ana.locator("[data-run=land_use] input").fill(month)
        ana.locator("[data-run=land_use] button").click()
        expect(ana.locator(f"[data-product=land_use] [data-month='{month}']")).to_contain_text(
            re.compile("held|v2"), timeout=A_RUN
        )
    expect(ana.locator(".hold")).to_contain_text("No image of 2022-01")
    assert "Aucune image ne couvre" in ana.request.get("production", headers={"Accept-Language": "fr"}).text()
    ana.locator("[data-product=land_use] [data-month='2023-06'] a").click()
    assert water() > before + 1
    expect(ana.locator("#zone [data-category='70'] a")).to_have_text(f"{water():.1f}")
    expect(ana.locator("#revisions")).to_contain_text(f"{water() - before:.1f}")
    ana.locator("#zone [data-category='70'] a").click()
    run = ana.locator("#dag-run a").get_attribute("href").replace("/runs/", "/dagRuns/")
    assert ana.request.get(f"{site.url}/api/v2{run}").json()["conf"] == {"period": "2023-06"}


def test_a_plot_is_counted_by_clicking(site):
    page, sample = site.page("ana"), sample_of(Project(site.home).workspace, "orchards")
    page.goto("labelling?product=orchards")
    whole = sample.units["outline"].map(len) == sample.units["outline"].map(len).min()
    while not whole[page.locator("#unit").filter(has_text=re.compile(r"\d")).text_content()]:
        press(page, "?")
    side = page.locator(".photo").bounding_box()
    # The second click on a tree removes it, and one outside the plot counts for nothing.
    for x, y in ((0.5, 0.45), (0.5, 0.5), (0.5, 0.55), (0.5, 0.5), (0.01, 0.01)):
        page.locator(".photo").click(position={"x": x * side["width"], "y": y * side["height"]})
    page.locator("[name=orchard_percent]").fill("40")
    name = press(page, "Enter")
    assert sample.labels(Month(2024, 6)).to_dict("index") == {name: {"counted": 2, "orchard_percent": 40}}


def test_a_comparison_runs_and_only_an_operator_may_promote_against_it(site):
    ana, admin = site.page("ana"), site.page("admin")
    ana.goto("comparisons")
    ana.get_by_label("land-cover/2").check()
    ana.locator("[data-product=land_use] form button").click()
    expect(ana.locator(".verdict")).to_contain_text("land-cover/1 is better than land-cover/2", timeout=A_RUN)
    expect(ana.locator("[data-promote]")).to_have_count(0)
    refused = ana.request.post(
        "comparisons/promote?product=land_use",
        headers={"X-EO-Stats": "1"},
        data={"model": "land-cover/2", "force": True},
    )
    assert refused.status == 403
    ana.get_by_role("link", name="Report").click()
    expect(ana.locator(".card")).to_contain_text("is better than")
    admin.goto("comparisons")
    admin.get_by_role("button", name="Promote").click()
    expect(admin.locator("#message")).to_contain_text("significantly worse")
    admin.locator("#force").click()
    expect(admin.locator("[data-product=land_use] .champion")).to_have_text("land-cover/2")
    expect(admin.locator(".promotions")).to_contain_text(re.compile("admin.*Comparison 1.*forced", re.S))
    admin.get_by_role("button", name="Undo the last promotion").click()
    expect(admin.locator("[data-product=land_use] .champion")).to_have_text("land-cover/1")
