"""The DAGs under Airflow itself."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import mlflow
import pytest

from eo_stats.core.settings import TrackingSettings
from eo_stats.core.store import Store
from eo_stats.demo.create import beside_truth
from eo_stats.ml.registry import Registry
from eo_stats.orchestration.local import airflow_environment
from eo_stats.orchestration.running import run_dags
from eo_stats.publication.vintages import Vintages
from tests.conftest import free_ports
from tests.helpers import command, edit

pytestmark = pytest.mark.slow


def in_airflow(home, code, **variables):
    """Run Python under a workspace's Airflow, and return what its last line prints, as JSON."""
    environment = airflow_environment(Path(home)) | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(
        next(line for line in done.stdout.splitlines() if line.startswith("RESULT ")).removeprefix("RESULT ")
    )


def test_the_dags_parse_lightly_and_are_monthly_with_three_groups(tmp_path):
    code = """
import json, os, sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
dags = {
    name: [list(dag.task_group.children), [task.task_id for task in dag.tasks if task.is_mapped],
           type(dag.timetable).__name__, getattr(dag.timetable, "expression", None),
           min(task.retries for task in dag.tasks)]
    for name, dag in bag.dags.items()
}
print("RESULT", json.dumps([bag.import_errors, dags, sorted({"torch", "rasterio", "mlflow"} & set(sys.modules))]))
"""
    errors, dags, heavy = in_airflow(tmp_path, code)
    groups, monthly = ["preprocessing", "analysis", "evaluation"], ["CronDataIntervalTimetable", "0 0 1 * *", 3]
    assert (errors, heavy) == ({}, [])
    assert dags["land_use"] == [groups, ["preprocessing.composite", "analysis.segment", "evaluation.revise"], *monthly]
    assert dags["orchards"] == [groups, ["preprocessing.composite", "analysis.detect", "evaluation.revise"], *monthly]
    assert dags["cadastre"] == dags["land_use"]
    assert dags["compare_models"] == [
        groups,
        ["preprocessing.composite", "analysis.predict_each"],
        "NullTimetable",
        None,
        3,
    ]
    assert dags["train_model"] == [groups[:2], ["preprocessing.composite"], "NullTimetable", None, 3]


def test_the_training_dag_registers_a_version_that_the_comparison_dag_sets_against_the_champion(home):
    said = command("train", "product", "land-use", "--architecture", "random-forest", home=home)
    assert "Registered land-cover/2" in said.ok() + said.err
    registry = Registry(home, TrackingSettings())
    assert registry.card(registry.resolve("land-cover/2")).architecture == "random-forest"
    assert registry.resolve("land-cover").label == "land-cover/1"
    said = command("compare", "land-cover", "land-cover/2", "--period", "2023-06", home=home).ok()
    assert "95 % interval" in said or "No detectable difference" in said
    assert Path(said.rpartition("Report: ")[2].strip()).is_file()


@pytest.mark.xdist_group("s3")
def test_the_dags_run_on_s3_with_an_mlflow_server_and_a_rerun_publishes_nothing(
    fresh, bucket, s3_endpoint, mlflow_server
):
    deployment = {
        "EO_STATS_STORE__URL": bucket,
        "AWS_ENDPOINT_URL": s3_endpoint,
        "EO_STATS_TRACKING__URI": mlflow_server,
    }
    store = Store(bucket, s3_endpoint)
    edit(fresh, "steps = 60", 'architecture = "random-forest"')  # the other two products train networks

    def run(product):
        result = command("run", product, "--period", "2024-06", home=fresh, **deployment)
        report = result.ok().rpartition(f"Report: {bucket}/")[2].splitlines()[0]
        assert b"Simulated data" in store.read_bytes(report)
        return result

    with mock.patch.dict(os.environ, deployment):  # one start of Airflow for both
        run_dags(fresh, [(product, {"period": "2024-06"}) for product in ("land_use", "orchards")])
    run("cadastre")
    for product in ("land_use", "orchards", "cadastre"):
        vintage = Vintages(store, product).get()
        assert b"Simulated data" in store.read_bytes(f"{vintage.key}/report.html")
        table = vintage.table(confidential=True)
        rows = beside_truth(fresh, table).query("indicator != 'parcels'")
        assert ((rows["value"] - rows["truth"]).abs() <= 1.5 * (rows["ci_high"] - rows["ci_low"]) / 2).all()
    registry = mlflow.MlflowClient(mlflow_server, mlflow_server)
    assert [registry.get_model_version_by_alias(name, "champion").version for name in ("land-cover", "trees")] == [
        "1",
        "1",
    ]
    assert not (fresh / "store").exists()
    assert not (fresh / "mlflow").exists()

    filesystem = store.access.bucket.filesystem()
    before = filesystem.find(bucket)
    assert "Nothing has changed" in run("land-use").err
    assert filesystem.find(bucket) == before

    with closing(sqlite3.connect(fresh / "airflow/airflow.db")) as database:
        (passed,) = database.execute("SELECT group_concat(value) FROM xcom_v2").fetchone()
        (mapped,) = database.execute("SELECT count(*) FROM task_instance WHERE task_id = 'analysis.segment'").fetchone()
    assert mapped > 2
    assert len(passed) < 10_000
    records = b"".join(filesystem.cat([key for key in before if key.endswith(".json")]).values()).decode()
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in passed + records + (fresh / "airflow/run.log").read_text()


def test_bad_input_ends_in_one_message_and_publishes_nothing(home):
    published = sorted(home.glob("store/published/**/*"))
    command("run", "land-use", "--period", "2022-01", home=home).refused("No image of 2022-01", "sentinel_2")
    closed = {"EO_STATS_STORE__URL": "s3://figures", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}"}
    command("run", "land-use", "--period", "2024-06", home=home, **closed).refused("s3://figures cannot be used")
    (home / "inputs/truth-2024.tif").unlink()
    command("run", "land-use", "--period", "2024-06", home=home).refused("truth-2024.tif")
    command("run", "land-use", "--period", "June", home=home).refused("'June'", "2024-06")
    command("run", "landuse", "--period", "2024-06", home=home).refused("Did you mean 'land-use'")
    edit(home, "tiles_per_task", "tile_per_task")
    command("run", "land-use", "--period", "2024-06", home=home).refused("Did you mean 'tiles_per_task'")
    assert sorted(home.glob("store/published/**/*")) == published


def test_a_manual_run_produces_the_month_of_its_date(home):
    code = """
import json, os, runpy
from datetime import UTC, datetime
from airflow.utils.db import upgradedb
upgradedb()
(dag,) = runpy.run_path(os.environ["AIRFLOW__CORE__DAGS_FOLDER"] + "/land_use.py")["dags"]
states = [str(dag.test(logical_date=date).state) for date in (datetime(2024, 7, 1, tzinfo=UTC), None)]
print("RESULT", json.dumps(states), flush=True)
"""
    assert in_airflow(home, code, EO_STATS_TASK_RETRIES="0") == ["success", "failed"]
    assert sorted(path.name for path in home.glob("store/published/land_use/*")) == ["2023-06", "2024-07"]
