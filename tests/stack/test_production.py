"""The schedule, a backfill and the doctor, on the stack."""

import io
import threading

import pandas as pd
import pytest

from eo_stats.core.periods import Month, Year
from eo_stats.ml.registry import Registry
from eo_stats.orchestration.client import run_path
from eo_stats.publication.vintages import Vintages
from tests.helpers import invoke, produce
from tests.stack.conftest import LAST_MONTH
from tests.stack.services import until

pytestmark = [pytest.mark.stack, pytest.mark.slow, pytest.mark.xdist_group("stack")]


def test_a_backfill_from_landsat_to_sentinel_2_gives_the_figures_of_its_months_one_by_one(deployment, tmp_path):
    archive, workspace, months = deployment.archive, deployment.workspace("past"), ["2023-11", "2023-12", "2024-01"]
    archive.add("past", "2023-11", "2023-05", sensor="landsat")
    archive.add("past", "2023-12", "2023-06", sensor="landsat")
    archive.add("past", "2024-01", "2024-05")
    archive.add("past", "2024-02", "2024-06")
    with deployment.as_client(EO_STATS_STORE__URL=str(tmp_path)):
        expected = [produce(workspace.home, "land_use", month).table() for month in months]
    vintages, asked = Vintages(workspace.store, "land_use"), ["land-use", "--from", "2023-10", "--to", "2024-01"]

    forecast = invoke("backfill", *asked, "--dry-run", home=workspace.home).ok()
    assert [line.split()[1:3] for line in forecast.splitlines() if line.strip().startswith("202")] == [
        ["no", "image"],
        ["landsat", "3"],
        ["landsat", "3"],
        ["sentinel-2", "3"],
    ]
    assert vintages.periods() == []

    def promote_meanwhile():
        until(vintages.periods)
        deployment.champion("land-cover/2")

    (promotion := threading.Thread(target=promote_meanwhile)).start()
    invoke("backfill", *asked, home=workspace.home).refused("1 of 4 months", "No image of 2023-10")
    promotion.join()
    for month, table in zip(months, expected, strict=True):
        vintage = vintages.get(Month.parse(month))
        pd.testing.assert_frame_equal(vintage.table(), table)
        assert max(scene["acquired"] for scene in vintage.lineage["imagery"]["scenes"])[:7] == month
        assert ("S02" in set(table["territory"])) == (month < "2024")
    assert (expected[-1]["indicator"] == "flow").any()
    series = pd.read_csv(io.StringIO(invoke("series", "land-use", home=workspace.home).ok())).groupby("period").first()
    assert series[["model", "break"]].to_numpy().tolist() == [["land-cover/1", new] for new in (False, True, True)]
    assert series["method"].iloc[1] == "nowcast"
    assert series["sensor"].iloc[0] == "landsat"
    assert "sentinel-2" in series["sensor"].iloc[-1]
    runs = deployment.stack.airflow.every("dags/past.land_use/dagRuns", "dag_runs")
    assert sorted(run["conf"]["period"] for run in runs) == ["2023-10", *months]


def test_the_monthly_run_waits_without_a_worker_then_publishes_and_revises_the_month_before(deployment):
    stack, workspace, before = deployment.stack, deployment.workspace("monthly"), LAST_MONTH.shifted(-1)
    airflow, vintages, dag = stack.airflow, Vintages(workspace.store, "land_use"), "monthly.land_use"
    deployment.archive.add("monthly", str(before), "2024-05", days=(6, 16))
    produce(workspace.home, "land_use", str(before))
    deployment.champion("land-cover/2")
    deployment.configure("monthly", "schedule.wait_days = 60")
    airflow.ask("PATCH", f"dags/{dag}", {"is_paused": False})
    (scheduled,) = until(lambda: list(airflow.every(f"dags/{dag}/dagRuns", "dag_runs")))
    run = dag, scheduled["dag_run_id"]
    until(lambda: {task["state"] for task in stack.tasks(run)} == {"up_for_reschedule", None})
    assert airflow.ask("GET", "pools/default_pool")["occupied_slots"] == 0

    deployment.archive.add("monthly", str(before), "2024-05", days=(26,))
    deployment.archive.add("monthly", str(LAST_MONTH), "2024-06")
    deployment.configure("monthly", "schedule.wait_days = 0")
    # In place of its next look, an hour later.
    again = {
        "dry_run": False,
        "only_failed": False,
        "dag_run_id": run[1],
        "task_ids": ["preprocessing.wait_for_scenes"],
    }
    airflow.ask("POST", f"dags/{dag}/clearTaskInstances", again)
    assert stack.outcome(run) is None
    (revision,) = airflow.every(f"dags/{dag}/dagRuns", "dag_runs", run_type="operator_triggered")
    assert stack.outcome((dag, revision["dag_run_id"])) is None
    airflow.ask("PATCH", f"dags/{dag}", {"is_paused": True})

    new, revised = vintages.get(LAST_MONTH), vintages.get(before)
    assert (new.number, new.record["dag_run"], new.lineage["model"]["label"]) == (1, run[1], "land-cover/2")
    assert (revised.number, revised.lineage["model"]["label"]) == (2, "land-cover/1")
    assert len(revised.lineage["imagery"]["scenes"]) == 3
    assert vintages.years() == [Year(month.year) for month in (before, LAST_MONTH) if month.month == 12]
    events = airflow.every("assets/events", "asset_events", source_dag_id=dag)
    assert {(event["name"], event["extra"]["period"], event["extra"]["vintage"]) for event in events} == {
        (f"eo-stats/{dag}", str(LAST_MONTH), 1),
        (f"eo-stats/{dag}", str(before), 2),
    }
    tasks = {task["task_id"]: (task["queue"], task["pool"]) for task in stack.tasks(run)}
    assert tasks["analysis.segment"] == ("gpu", "eo_stats_gpu")
    assert tasks["preprocessing.composite"] == ("default", "eo_stats_127_0_0_1")
    assert airflow.ask("GET", "pools/eo_stats_gpu")["slots"] == 1
    assert airflow.ask("GET", run_path(*run))["run_type"] == "scheduled"

    pages = {name: airflow._send("GET", f"/eo-stats/in/{name}/production") for name in ("monthly", "faults", "other")}
    assert f'data-run="{dag}"' in pages["monthly"].text
    assert [f"period={LAST_MONTH}" in page.text for page in pages.values()] == [True, False, False]
    assert pages["other"].status_code == 404


def test_the_doctor_passes_the_stack_and_says_how_to_mend_it(deployment):
    airflow, home = deployment.stack.airflow, deployment.workspace("monthly").home
    deployment.archive.add("monthly", "2024-06", "2024-06", sensor="landsat")
    deployment.archive.add("monthly", "2024-06", "2024-06")
    said = invoke("doctor", home=home).ok()
    assert "2 serve the queues default, gpu" in said
    assert "land-cover/1" in said

    pool = {"name": "eo_stats_gpu", "slots": 0, "include_deferred": False}
    airflow.ask(
        "PATCH", "pools", {"actions": [{"action": "create", "entities": [pool], "action_on_existence": "overwrite"}]}
    )
    for name in ("mlflow", "source"):
        deployment.proxies[name].fault = lambda method, path: 403
    with deployment.as_client(AIRFLOW__OPERATORS__DEFAULT_QUEUE="large"):
        result = invoke("doctor", home=home)
    airflow.ask("DELETE", "pools/eo_stats_gpu")
    result.refused("Model of land_use, Airflow, Workers, Source sentinel_2, Source landsat")
    assert "eo_stats_gpu has no slot" in result.out
    assert "No worker serves the queue large" in result.out


def test_a_dump_brings_back_the_models(deployment):
    stack, registry = deployment.stack, Registry.of(deployment.workspace("faults"))
    stack.client("pg_dump", "--format=custom", f"--file={stack.folder}/mlflow.dump", "mlflow")
    stack.client("psql", "--dbname=mlflow", "--command=TRUNCATE registered_models CASCADE")
    assert registry.find("land-cover") is None
    stack.client("pg_restore", "--clean", "--dbname=mlflow", stack.folder / "mlflow.dump")
    assert registry.card(registry.resolve("land-cover@champion")).architecture == "random-forest"
