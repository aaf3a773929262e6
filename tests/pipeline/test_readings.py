"""Which of several readings counts, and the second reading of apparent changes."""

import pandas as pd
import pytest

from eo_stats.core.periods import Month, month_of_date
from eo_stats.core.workspace import Workspace
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.samples.labelling import Labelling
from eo_stats.pipeline.samples.readings import awaits_confirmation, decided
from tests.helpers import edit, invoke, produce, rows
from tests.pipeline.test_samples import exported, imported, latest, truth_at


def read(classes):
    return {f"reader {number}": {} if code == "?" else {"class": code} for number, code in enumerate(classes)}


@pytest.mark.parametrize(
    ("classes", "counted"),
    [("a", "a"), ("ab", "a"), ("abb", "b"), ("aba", "a"), ("abc", None), ("?b", "b"), ("?", None)],
)
def test_a_third_reading_settles_a_disagreement(classes, counted):
    assert decided(read(classes)).get("class") == counted


@pytest.mark.parametrize(
    ("earlier", "now", "awaits"),
    [
        *[("a", "a", False), ("?", "b", False), ("a", "bb", False), ("aa", "bb", False), ("ab", "bbb", False)],
        *[("a", "b", True), ("a", "b?", True), ("a", "ba", True), ("ab", "bb", True)],
    ],
)
def test_a_change_counts_once_two_readers_agree(earlier, now, awaits):
    assert awaits_confirmation(read(now), read(earlier), "class") is awaits


@pytest.mark.parametrize("text", ["2024-06", "06/2024", "2024-06-17", "17/06/2024", "17.6.2024", "2024-06-17 00:00:00"])
def test_the_date_of_what_was_seen_is_read_as_people_write_it(text):
    assert month_of_date(text) == "2024-06"


@pytest.mark.parametrize("text", ["06/17/2024", "17/06/24", "2024", "June", "32/06/2024"])
def test_an_unclear_date_is_no_date(text):
    assert month_of_date(text) is None


@pytest.fixture
def panel(home):
    """A workspace whose points were read in two years from photographs three years apart, with 20 slips in 2024."""
    for year in (2023, 2024):
        edit(home, f'[[land_use.reference]]\nperiod = "{year}-06"\nfile = "inputs/truth-{year}.tif"', "")
    points = exported(home)
    points["ref_class"] = truth_at(home, points, 2023)
    imported(home, points.assign(observed_on="3/6/2021"), period="2023-06").refused("its day or its month first")
    imported(home, points.assign(observed_on="13/6/2021"), period="2023-06").ok()
    points = exported(home, "--period", "2024-06")
    assert points["earlier_class"].astype(str).tolist() == truth_at(home, points, 2023)
    slips = points.index[(points["ref_class"] != "11") & (points["earlier_class"].astype(str) == points["ref_class"])]
    points.loc[slips[:20], "ref_class"] = "11"
    assert "await another reading" in imported(home, points).ok()
    return home


def read_again(home):
    points = exported(home, "--changes")
    assert points["earlier_class"].isna().all()
    return points.assign(earlier_class=truth_at(home, points, 2023))


@pytest.mark.slow
@pytest.mark.xdist_group("produced")
def test_flows_wait_for_the_second_and_third_readings_and_then_lose_their_slips(panel):
    waiting = produce(panel, "land_use", "2024-06")
    assert rows(waiting.table(), "flow")["value"].isna().all()
    assert rows(waiting.table(), "net_change")["value"].notna().all()
    assert "withheld until" in waiting.store.read_bytes(f"{waiting.key}/report.html").decode()

    second = read_again(panel)
    changes = (second["earlier_class"] != second["ref_class"]).sum()
    assert len(second) == changes + 20 == waiting.lineage["unconfirmed"]
    imported(panel, second, period="2024-07").refused("its period is 2024-06")
    imported(panel, second.assign(earlier_class=None)).refused("at one date only")
    assert "await another reading: 20." in imported(panel, second).ok()
    third = read_again(panel)
    assert set(third["reading"]) == {3}
    assert "await" not in imported(panel, third).ok()
    invoke("sample", "export", "--changes", "--out", panel / "none.xlsx", home=panel).refused("No change")

    table = produce(panel, "land_use", "2024-06").table()
    assert rows(table, "changed")["n_category"].item() == changes > 0
    built = rows(table, "gain_group").query("label_en.str.contains('rtificial')")["value"].item()
    assert rows(table, "artificialisation")["value"].item() == pytest.approx(built / 3)


@pytest.mark.slow
@pytest.mark.xdist_group("produced")
def test_the_workbench_offers_apparent_changes_to_others_and_a_checked_survey_may_publish_them(panel):
    edit(panel, "[land_use]", "[land_use]\nconfirm_changes = false\nlabel_twice = 0")
    sampling = product_named("land_use").sampling
    ana, bob = (Labelling(Workspace.open(panel), sampling, latest(panel), Month(2024, 6), name) for name in "ab")
    wanted = read_again(panel).astype({"point_id": str}).set_index("point_id")
    assert set(ana.upcoming(1000)) == set(wanted.index)
    for name, code in wanted["ref_class"].items():
        ana.save(name, {"ref_class": code})
    assert ana.upcoming(1000) == []
    assert len(bob.upcoming(1000)) == 20
    changed = rows(produce(panel, "land_use", "2024-06").table(), "changed").iloc[0]
    assert (changed["method"], pd.notna(changed["value"])) == ("panel, stratified, unconfirmed", True)
