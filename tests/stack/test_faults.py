"""Each fault meets the run that would revise June 2024, once a late scene has come.

A run takes half a minute, so faults that meet different tasks share one.
"""

import itertools
import re
import signal
import subprocess
import threading
from contextlib import closing
from email import message_from_bytes
from types import SimpleNamespace

import pandas as pd
import pytest

from eo_stats.core.parallel import prefetch_map
from eo_stats.core.periods import Month
from eo_stats.pipeline.failures import FailedRuns
from eo_stats.publication.vintages import Vintages
from tests.background import Started
from tests.helpers import invoke, produce
from tests.proxy import CUT, DOWN
from tests.stack.services import until

pytestmark = [pytest.mark.stack, pytest.mark.slow, pytest.mark.xdist_group("stack")]
DAG, JUNE = "faults.land_use", Month(2024, 6)


@pytest.fixture(scope="module")
def states(running):
    """The store's files at vintage 1, and the table that an undisturbed run then publishes."""
    with running.as_client():
        workspace, scenes = running.workspace("faults"), running.archive.items["faults/sentinel-2"]
        late = scenes.pop()
        first = produce(workspace.home, "land_use", str(JUNE)).table()
        files = {key: workspace.store.read_bytes(key) for key in workspace.store.files("")}
        scenes.append(late)
        revised = produce(workspace.home, "land_use", str(JUNE)).table()
    assert not first["value"].equals(revised["value"])
    return files, first, revised


class Case(SimpleNamespace):
    def start(self, period=JUNE):
        return self.stack.trigger(DAG, period=str(period))

    def ends_undisturbed(self, *runs):
        assert [self.stack.outcome(run) for run in runs] == [None] * len(runs)
        self._holds(2, self.revised)
        assert FailedRuns(self.store, "land_use").all() == {}

    def fails(self, run, *words):
        cause = self.stack.outcome(run)
        assert all(str(word) in str(cause) for word in words), cause
        self._holds(1, self.first)

    def _holds(self, number, table):
        for proxy in self.proxies.values():
            proxy.heal()
        vintages = Vintages(self.store, "land_use")
        assert (vintages.periods(), vintages.numbers(JUNE)[-1]) == ([JUNE], number)
        assert all(vintages.get(JUNE, own).is_whole() for own in range(1, number + 1))
        pd.testing.assert_frame_equal(vintages.get(JUNE).table(), table)

    def at_write(self, pattern, act, fault=None):
        """Act while the first upload to such a key is on its way. Return the event that says so."""
        first, acted = threading.Lock(), threading.Event()

        def intercept(method, path):
            if method == "PUT" and re.search(pattern, path) and first.acquire(blocking=False):
                act()
                acted.set()
                return fault
            return None

        self.proxies["s3"].fault = intercept
        return acted

    def retries(self, run):
        """Return the tasks that have had a second try, or await it."""
        tasks = self.stack.tasks(run)
        return {task["task_id"] for task in tasks if task["try_number"] > 1 or task["state"] == "up_for_retry"}

    def resume(self, run):
        """Clear the failed tasks, as an operator does after mending a fault."""
        dag, name = run
        asked = {"dry_run": False, "only_failed": True, "dag_run_id": name}
        self.stack.airflow.ask("POST", f"dags/{dag}/clearTaskInstances", asked)
        # The DAG is paused, or its schedule would start a run too.
        self.stack.airflow.ask("PATCH", f"dags/{dag}", {"scheduling_state": "draining"})


class Unreliable:
    """A proxy's fault: from the first request that matches `start` the service is down, and once `up` it falters."""

    def __init__(self, falters_at, start=""):
        self._falters_at = falters_at
        self._start = start
        self._count = itertools.count(1)
        self._started = False
        self.up = False
        self.faults = [CUT, 429, 503, 500]

    def __call__(self, method, path):
        if not self.up:
            self._started |= bool(re.search(self._start, f"{method} {path}"))
            return DOWN if self._started else None
        return self.faults.pop() if self.faults and self._falters_at(next(self._count)) else None


@pytest.fixture
def case(deployment, states):
    (files, first, revised), workspace = states, deployment.workspace("faults")
    store = workspace.store
    now = store.files("")
    list(prefetch_map(store.delete, now.keys() - files.keys(), 8))
    changed = [key for key, content in files.items() if now.get(key, [None])[0] != len(content)]
    list(prefetch_map(lambda key: store.write_bytes(key, files[key]), changed, 8))
    return Case(
        **vars(deployment), champion=deployment.champion, home=workspace.home, store=store, first=first, revised=revised
    )


def test_a_worker_is_killed_during_a_write_and_another_during_publication(case):
    in_write = case.at_write(r"/maps/.*/probabilities", lambda: case.stack.kill("gpu-worker"), DOWN)
    run = case.start()
    assert in_write.wait(120)
    in_publication = case.at_write(r"/v2-\w+/report", lambda: case.stack.kill("worker"), DOWN)
    case.stack.start("gpu-worker")
    assert in_publication.wait(180)
    case.stack.start("worker")
    assert Vintages(case.store, "land_use").numbers(JUNE) == [1]
    case.ends_undisturbed(run)
    assert {"analysis.segment", "evaluation.publish"} <= case.retries(run)
    invoke("clean", "--older-than", 0, home=case.home).ok()
    assert len({key.split("/")[3] for key in case.store.files("published") if "/v2-" in key}) == 1


def test_each_service_is_down_then_refuses_and_cuts_its_answers(case):
    for key in case.store.files("models"):  # so that the weights are downloaded too
        case.store.delete(key)
    outages = [
        ("source", "preprocessing.find_imagery", Unreliable(lambda number: number % 5 == 0)),
        # MLflow is asked so little that each request fails once, and then passes.
        ("mlflow", "analysis.resolve_model", Unreliable(lambda number: number % 2)),
        ("s3", "analysis.segment", Unreliable(lambda number: number % 25 == 0, start="^PUT .*/maps/")),
    ]
    for service, _, fault in outages:
        case.proxies[service].fault = fault
    run = case.start()
    for service, task, fault in outages:
        until(lambda task=task: task in case.retries(run), what=f"{task} to fail without {service}")
        fault.up = True
    case.ends_undisturbed(run)
    assert [fault.faults for _, _, fault in outages] == [[], [], []]


def test_damaged_files_are_made_again_and_a_promotion_in_the_middle_of_the_run_changes_nothing_in_it(case):
    keys = list(case.store.files(""))
    for ending in ("zones.parquet", "weights.safetensors", "card.json"):
        for key in (found := [key for key in keys if key.endswith(ending)]):
            case.store.write_bytes(key, case.store.read_bytes(key)[:100])
        assert found
    for key in keys:
        if key.startswith(("references/", "runs/", "imagery/lists")):
            case.store.delete(key)
    promoted = case.at_write("/maps/", lambda: case.champion("land-cover/2"))
    invoke("run", "land-use", "--period", JUNE, home=case.home).ok()
    assert promoted.is_set()
    case.ends_undisturbed()


def test_a_workers_disk_is_full(case):
    scratch = case.stack.folder / "worker/tmp"
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "none", scratch], capture_output=True, check=False
    ).returncode:
        pytest.skip("only root can make a small disk")
    try:
        case.fails(case.start(), scratch, "is full")
    finally:
        subprocess.run(["umount", "--lazy", scratch], check=True)


def test_expired_credentials_a_truncated_sample_and_a_full_store_each_stop_the_run_and_are_named(case):
    def expire():
        case.proxies["s3"].fault = lambda method, path: 400

    case.at_write("/maps/", expire)
    run = case.start()
    case.fails(run, "expired", "credentials")

    (key,) = [key for key in case.store.files("samples") if key.endswith("units.parquet")]
    whole = case.store.read_bytes(key)
    case.store.write_bytes(key, whole[:1000])
    case.resume(run)
    case.fails(run, key, "damaged", "backup")

    case.store.write_bytes(key, whole)
    case.proxies["s3"].fault = lambda method, path: 507 if method == "PUT" and "indicators.gpkg" in path else None
    case.resume(run)
    case.fails(run, "s3://eo-stats/faults", "minimum free drive")

    paths = [path for pattern in ("*.log", "*/logs/**/*.log") for path in case.stack.folder.glob(pattern)]
    logs = {path: path.read_text() for path in paths}
    assert any("token has expired" in text for text in logs.values())
    secrets = [line.split("=", 1) for line in (case.stack.folder / "passwords").read_text().splitlines()]
    shown = {(name, path.name) for name, secret in secrets for path, text in logs.items() if secret in text}
    # SeaweedFS logs the id of its own key, and not its secret.
    assert shown <= {("S3_ACCESS_KEY", "s3.log")}


def test_two_runs_of_one_month_at_once_publish_one_vintage(case):
    # Both workers serve the default queue here, so that the two runs reach their last write together.
    both, waiting = threading.Barrier(2), itertools.count()

    def meet(method, path):
        if method == "PUT" and path.endswith("2024-06/v2.json") and next(waiting) < 2:
            both.wait(100)

    case.proxies["s3"].fault = meet
    case.stack.serve("gpu-worker", "default")
    case.ends_undisturbed(case.start(), case.start())
    case.stack.serve("gpu-worker", "default", serving=False)
    assert not both.broken
    assert len({key.split("/")[3] for key in case.store.files("published") if "/v2-" in key}) == 1


def test_a_command_that_is_killed_during_publication_publishes_nothing(case):
    killed, airflow = threading.Event(), case.stack.airflow

    def kill():
        command.stop(signal.SIGKILL)
        killed.set()

    case.at_write(r"/v2-\w+/", kill)
    with closing(Started(case.home, "run", "land-use", "--period", JUNE)) as command:
        assert killed.wait(240), command.said
        assert "Model: land-cover/1" in command.said
    (last,) = airflow.ask("GET", f"dags/{DAG}/dagRuns", order_by="-id", limit=1)["dag_runs"]
    assert (last["state"], last["note"]) == ("failed", "Cancelled with its command.")
    # The worker takes one task at a time, so this one ends after the publication has.
    case.fails(case.start(Month(2024, 1)), "No image of 2024-01")


def test_a_wholly_cloudy_month_is_held_and_one_notice_says_why(case):
    case.archive.add("faults", "2024-07", "2024-07", cloudy=True)
    run = case.start(Month(2024, 7))
    case.fails(run, "shows 0% of the territory in 2024-07", "cloudy")
    assert "cloudy" in FailedRuns(case.store, "land_use").of(Month(2024, 7))["reason"]

    def mails():
        found = [message_from_bytes(mail.content) for mail in case.mails]
        return [mail for mail in found if "2024-07" in mail["Subject"]]

    (mail,) = until(mails, 60)
    (hook,) = [request.body["text"] for request in case.server.requests if "2024-07" in request.body.get("text", "")]
    assert hook.startswith("eo-stats: faults.land_use failed for 2024-07. The month's own imagery shows 0%")
    assert b"cloudy" in mail.get_payload(0).get_payload(decode=True)
