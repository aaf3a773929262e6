"""Alerts, a register, field visits and a rotation, through the commands on a simulated workspace."""

import numpy as np
import pandas as pd
import pytest
import rasterio

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.land_use.alert_draws import draws_since
from tests.helpers import edit, invoke, produce, rows, write_raster
from tests.pipeline.test_samples import exported, imported, latest, office, truth_at  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("produced")]


def alerts(home, period):
    points = exported(home, "--alerts", "--period", period)
    return points.assign(earlier_class=truth_at(home, points, 2023))


def built_hectares(home):
    before, after = (rasterio.open(home / f"inputs/truth-{year}.tif").read(1) for year in (2023, 2024))
    return ((after < 20) & (before >= 20)).sum() / 100


def test_alerts_give_a_running_figure_then_join_the_panel(office):  # noqa: F811
    edit(office, "[land_use]", "[land_use]\nalert_points = 60\nconfirm_changes = false")
    refused = invoke("sample", "export", "--alerts", "--out", office / "a.csv", home=office)
    refused.refused("Label sample 1 for a month before 2023-06")
    produce(office, "land_use", "2024-05")
    may = alerts(office, "2024-05")
    assert len(may) == 60
    assert alerts(office, "2024-05").equals(may)
    imported(office, may, period="2024-04").refused("has none for 2024-04")
    imported(office, may.assign(earlier_class=None), period="2024-05").refused("Give the class in 2023-06")
    imported(office, may.drop(columns="earlier_class"), period="2024-05").refused("lacks the column earlier_class")
    imported(office, may.assign(x=may["x"][::-1].to_numpy()), period="2024-05").refused("are not those of")
    imported(office, may, period="2024-05").ok()
    running = produce(office, "land_use", "2024-05")
    found = rows(running.table(), "alerted_change").set_index("category").loc["artificialisation"]
    assert (found["since"], found["n"]) == ("2023-06", 60)
    assert 0 < found["ci_low"] < built_hectares(office)
    assert "found in the alerts since June 2023" in running.store.read_bytes(f"{running.key}/report.html").decode()

    assert "await a label for 2024-06: 60." in imported(office, exported(office)).ok()
    alone = rows(produce(office, "land_use", "2024-06").table(), "artificialisation").iloc[0]
    june = alerts(office, "2024-06")
    assert set(may["point_id"]) < set(june["point_id"])
    assert not june.duplicated(["x", "y"]).any()
    assert "await" not in imported(office, june).ok()
    table = produce(office, "land_use", "2024-06").table()
    joined = rows(table, "artificialisation").iloc[0]
    assert joined["n"] == alone["n"] + len(june)
    assert joined["se"] < alone["se"]
    assert abs(joined["value"] - alone["value"]) < 3 * alone["se"]
    before = rows(produce(office, "land_use", "2023-06").table())["value"].to_numpy()
    net = rows(table, "net_change")["value"].to_numpy()
    assert rows(table)["value"].to_numpy() == pytest.approx(before + net, abs=0.05)

    first, second = draws_since(Workspace.open(office).store, 1, Month(2023, 6))
    assert set(first.record["alerts"]["covered"]).isdisjoint(second.record["alerts"]["covered"])
    invoke("clean", "--older-than", 0, home=office).ok()
    assert produce(office, "land_use", "2024-06").table().equals(table)


def test_declared_land_takes_its_class_and_strata_of_its_own(home):
    plain = rows(produce(home, "land_use", "2023-06").table()).set_index("category")
    with rasterio.open(home / "inputs/truth-2023.tif") as truth:
        values = truth.read(1)
        declared = np.where(np.isin(values, [21, 25, 50]), values, 0)
        write_raster(home / "declared.tif", declared, truth.transform.c, truth.transform.f, crs="EPSG:2154")
    edit(home, "[land_use]", '[land_use]\ndeclared = "declared.tif"')
    produce(home, "land_use", "2023-06")
    invoke("sample", "draw", home=home).ok()
    assert latest(home).strata["stratum"].str.contains("21 declared").any()
    areas = rows(produce(home, "land_use", "2023-06").table()).set_index("category")
    assert (areas["se"] < plain["se"] / 2)[["21", "50"]].all()


def test_visits_correct_the_interpreters(office):  # noqa: F811
    points = exported(office)
    true = points["ref_class"]
    imported(office, points.assign(ref_class=true.mask((true == "50") & (points.index % 2 == 0), "21"))).ok()
    wrong = rows(produce(office, "land_use", "2024-06").table()).set_index("category")
    visited = points[points.index % 3 == 0]
    imported(office, visited.assign(field_class=visited["ref_class"], ref_class=None)).ok()
    areas = rows(produce(office, "land_use", "2024-06").table()).set_index("category")
    assert set(areas["method"]) == {"two-phase"}
    assert areas["value"]["50"] > 1.4 * wrong["value"]["50"]


def test_the_third_year_of_a_rotation_publishes_the_average(office):  # noqa: F811
    catalogue = office / "inputs/sentinel-2"
    for path in catalogue.glob("*_202407*/*.json"):
        path.write_text(path.read_text().replace('"2024-07-', '"2025-07-'))
    edit(office, 'stratify_by = "commune"', "rotation = true")
    invoke("sample", "draw", home=office).ok()
    tables = []
    for period in ("2023-06", "2024-06", "2025-07"):
        imported(office, exported(office, "--period", period), period=period).ok()
        tables.append(produce(office, "land_use", period).table())
    assert rows(tables[1], "average_area").empty
    average = rows(tables[2], "average_area").set_index("category")
    years = pd.concat(map(rows, tables)).groupby("category")
    assert average["value"].to_dict() == pytest.approx(years["value"].mean().to_dict())
    assert set(average["since"]) == {"2023-06"}
