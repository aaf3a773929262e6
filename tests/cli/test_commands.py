"""Commands that run DAGs, alone and beside `eo-stats up`: cancelling, killing, pausing and the schedule."""

import json
import os
import shutil
import signal
import sqlite3
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import psutil
import pytest

from eo_stats.core.errors import EoStatsError
from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.ml.registry import Registry
from eo_stats.orchestration.client import Airflow
from eo_stats.orchestration.locks import database_lock
from eo_stats.orchestration.users import Users
from eo_stats.publication.vintages import Vintages
from tests.archive import Archive, settings, write_communes
from tests.background import Started
from tests.conftest import free_ports
from tests.helpers import command, invoke, train
from tests.servers import Server
from tests.stack.services import until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("commands")]
LAST_MONTH = Month.of(datetime.now(UTC)).shifted(-1)
RUN = ("run", "land-use", "--period", "2024-06")


class Gate:
    """Holds a run in its planning task, by not answering its next search of the archive."""

    def __init__(self, server):
        self._server, self._reached, self._opened = server, threading.Event(), threading.Event()
        search = server.routes["/catalogue/"]

        def hold(request):
            server.routes["/catalogue/"] = search
            self._reached.set()
            self._opened.wait(300)
            return search(request)

        server.routes["/catalogue/"] = hold

    def _is_connected(self):
        ends = [end for end in psutil.net_connections() if end.status == psutil.CONN_ESTABLISHED]
        return any(end.raddr.port == self._server.server_port for end in ends)

    def await_task(self):
        assert self._reached.wait(240)
        assert self._is_connected()

    def open(self):
        self._opened.set()

    def await_its_end(self):
        """Wait for the task to die, for less than the minute that Airflow gives it by default."""
        until(lambda: not self._is_connected(), 45, "the task's end")
        self.open()


class Site:
    def __init__(self, home, server, closing):
        self._server = server
        self.home, self._closing, self.store = home, closing, Workspace.open(home).store

    def start(self, *arguments, **options):
        return self._closing.enter_context(closing(Started(self.home, *arguments, **options)))

    def start_up(self, *options, **more):
        port, mlflow_port = free_ports(2, 8)
        self.up = self.start("up", "--port", port, "--mlflow-port", mlflow_port, *options, **more)
        return self.up

    def gate(self):
        return Gate(self._server)

    def sql(self, statement):
        with closing(sqlite3.connect(self.home / "airflow/airflow.db", timeout=60)) as database, database:
            return database.execute(statement).fetchall()

    def states(self, where="run_type != 'scheduled'"):
        return [state for (state,) in self.sql(f"SELECT state FROM dag_run WHERE {where} ORDER BY id")]

    def paused(self):
        return {name for (name,) in self.sql("SELECT dag_id FROM dag WHERE is_paused")}

    def published(self):
        vintages = Vintages(self.store, "land_use")
        return {str(month): vintages.get(month).lineage["model"]["label"] for month in vintages.periods()}


@pytest.fixture(scope="module")
def site(simulated, tmp_path_factory):
    """A workspace that reads a simulated archive, with two model versions. The tests follow on from one another."""
    home = tmp_path_factory.mktemp("commands") / "a workspace"
    write_communes(shutil.copytree(simulated / "inputs", home / "inputs"), {2024, LAST_MONTH.year})
    with Server() as server, ExitStack() as stack:
        archive = Archive(server, home / "inputs")
        for month in ("2024-06", "2024-07", str(LAST_MONTH)):
            archive.add("valley", month, "2024-06")
        text = settings(archive, "valley", "inputs", {}, "schedule = { wait_days = 0, revise_months = 0 }")
        (home / "eo-stats.toml").write_text(text.replace("tile_size = 192", "tile_size = 512"))
        registry = Registry.of(Workspace.open(home))
        first = train(home, "land_use")
        registry.set_alias(first, "champion")
        with registry.run("land-cover") as run:
            run.register(registry.load(first))
        yield Site(home, server, stack)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_run_without_a_scheduler_ends_with_its_command_and_pauses_nothing(site, sent):
    gate, started = site.gate(), site.start(*RUN)
    gate.await_task()
    assert site.paused() == set()
    second = site.start(*RUN)
    second.says("Waiting for another run")
    second.stop(signal.SIGTERM)
    started.stop(sent)
    gate.await_its_end()
    until(lambda: database_lock(site.home), 60, "the driver's end").close()
    assert set(site.states()) == {"failed"}
    assert (site.paused(), site.published()) == (set(), {})


def test_up_waits_for_a_backfills_month_then_takes_the_next(site):
    gate, backfill = site.gate(), site.start("backfill", "land-use", "--from", "2024-05", "--to", "2024-06")
    gate.await_task()
    up = site.start_up("--user", "ana:user+confidential", "--user", "ben:user", "--user", "eve:viewer")
    up.says("Waiting for the run that is under way")
    gate.open()
    backfill.result().refused("1 of 2 months", "No image of 2024-05", "takes the run", "Published vintage 1 of 2024-06")
    assert site.published() == {"2024-06": "land-cover/1"}

    # A user's pause, and a run of theirs that it holds back.
    airflow = Airflow.of_up(site.home)
    airflow.ask("PATCH", "dags/compare_models", {"is_paused": True})
    airflow.ask("POST", "dags/compare_models/dagRuns", {"logical_date": None, "dag_run_id": "held"})
    invoke("compare", "land-cover/1", "land-cover/2", "--period", "2024-06", home=site.home).refused(
        "is paused", "held"
    )

    gate, started = site.gate(), site.start("run", "land-use", "--period", "2024-07")
    gate.await_task()
    up.stop(signal.SIGTERM)
    gate.await_its_end()
    assert up.process.returncode == 0
    started.result().refused("`eo-stats up` has stopped")


def test_a_scheduled_run_outlives_a_killed_up_and_abandoned_runs_stay_ended(site):
    # As release 0.3.0 left things after Ctrl-C.
    site.sql("UPDATE dag_run SET state = 'running' WHERE triggered_by = 'TEST'")
    site.sql("UPDATE dag SET is_paused = 1 WHERE dag_id = 'land_use'")
    (site.home / "airflow/pauses-are-the-users").unlink()
    assert site.states("dag_id = 'land_use'").count("running") >= 3

    gate, up = site.gate(), site.start_up("--schedule", "--user", "eve:op", "--remove-user", "ben")
    up.says("compare_models was left paused")
    gate.await_task()
    up.stop(signal.SIGKILL)
    gate.await_its_end()
    assert site.states("run_type = 'scheduled'") == ["running"]
    assert "running" not in site.states()

    site.start_up("--schedule", prefix=["nohup"]).says("Ctrl-C")
    until(lambda: site.states("run_type = 'scheduled'") != ["running"])
    assert site.sql("SELECT dag_id, state FROM dag_run WHERE run_type = 'scheduled'") == [("land_use", "success")]
    assert site.published() == {"2024-06": "land-cover/1", str(LAST_MONTH): "land-cover/1"}
    assert (site.paused(), site.states("run_id = 'held'")) == ({"compare_models"}, ["queued"])


def test_up_survives_a_hang_up_under_nohup_and_remembers_its_users(site):
    os.killpg(site.up.process.pid, signal.SIGHUP)
    url, passwords = Airflow.of_up(site.home).url, json.loads((site.home / "airflow/passwords.json").read_text())
    assert set(passwords) == {"admin", "ana", "eve"}
    variable = {"key": "k", "value": "v"}
    with pytest.raises(EoStatsError, match="Forbidden"):
        Airflow(url, "ana", passwords["ana"]).ask("POST", "variables", variable)
    Airflow(url, "eve", passwords["eve"]).ask("POST", "variables", variable)
    assert Users(site.home).variables()["EO_STATS_CONFIDENTIAL_USERS"] == "admin,ana"
    assert site.up.process.poll() is None
    invoke("up", home=site.home).refused("already running")
    invoke("up", "--remove-user", "anna", home=site.home).refused("Did you mean 'ana'")
    invoke("up", "--remove-user", "admin", home=site.home).refused("must stay")
    invoke("up", "--user", "ana:chief", home=site.home).refused("NAME:ROLE")


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_run_that_up_has_taken_ends_with_its_command(site, sent):
    freed = (site.home / "airflow/scheduler.log").read_text().count("=server_terminated")
    gate, started = site.gate(), site.start("backfill", "land-use", "--from", "2024-07", "--to", "2024-08")
    gate.await_task()
    started.stop(sent)
    gate.await_its_end()
    assert site.states()[-1] == "failed"
    assert Airflow.of_up(site.home).unfinished("land_use") == []
    assert "2024-07" not in site.published()
    # Until it says so, the worker takes no other task.
    log = site.home / "airflow/scheduler.log"
    until(lambda: log.read_text().count("=server_terminated") > freed, 30, "the worker to be free")


def test_a_commands_own_setting_is_not_silently_ignored_by_up(site):
    said = command(*RUN, home=site.home, EO_STATS_LAND_USE__FILL_MONTHS="0")
    said.refused("EO_STATS_LAND_USE__FILL_MONTHS", "nothing was run")


def test_a_paused_dag_runs_for_a_command_with_the_model_asked_and_stays_paused(site):
    Airflow.of_up(site.home).ask("PATCH", "dags/land_use", {"is_paused": True})
    # The file has the same value.
    said = command(*RUN, "--model", "land-cover/2", home=site.home, EO_STATS_LAND_USE__FILL_MONTHS="1")
    assert "Report: " in said.ok()
    assert "Model: land-cover/2" in said.err
    assert site.published()["2024-06"] == "land-cover/2"
    until(lambda: "land_use" in site.paused())
