"""Each fault meets the run that would revise June 2024, once a late scene has come."""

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

from eo_stats.core.parallel import ahead
from eo_stats.core.periods import Month
from eo_stats.products.holds import Holds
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
        assert Holds(self.store, "land_use").all() == {}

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
        return {task["task_id"] for task in self.stack.tasks(run) if task["try_number"] > 1}


@pytest.fixture
def case(deployment, states):
    (files, first, revised), workspace = states, deployment.workspace("faults")
    store = workspace.store
    now = store.files("")
    list(ahead(store.delete, now.keys() - files.keys(), 8))
    changed = [key for key, content in files.items() if now.get(key, [None])[0] != len(content)]
    list(ahead(lambda key: store.write_bytes(key, files[key]), changed, 8))
    return Case(
        **vars(deployment), champion=deployment.champion, home=workspace.home, store=store, first=first, revised=revised
    )


@pytest.mark.parametrize(
    ("worker", "key", "task"),
    [
        ("gpu-worker", r"/maps/.*/probabilities", "analysis.segment"),
        ("worker", r"/v2-\w+/report", "evaluation.publish"),
    ],
    ids=["during a write", "during publication"],
)
def test_a_worker_is_killed(case, worker, key, task):
    killed, run = case.at_write(key, lambda: case.stack.kill(worker), DOWN), case.start()
    assert killed.wait(120)
    case.stack.start(worker)
    assert Vintages(case.store, "land_use").numbers(JUNE) == [1]
    case.ends_undisturbed(run)
    assert task in case.retries(run)
    invoke("clean", "--older-than", 0, home=case.home).ok()
    assert len({key.split("/")[3] for key in case.store.files("published") if "/v2-" in key}) == 1


@pytest.mark.parametrize(("service", "every"), [("s3", 25), ("mlflow", 1), ("source", 5)])
def test_a_service_is_down_then_refuses_and_cuts_its_answers(case, service, every):
    faults, count, outage = [CUT, 429, 503, 500], itertools.count(1), threading.Event()
    outage.set()
    for key in case.store.files("models"):  # so that the weights are downloaded too
        case.store.delete(key)

    def fault(method, path):
        if outage.is_set():
            return DOWN
        # MLflow is asked so little that each request fails once, and then passes.
        number = next(count)
        return faults.pop() if faults and (number % 2 if every == 1 else number % every == 0) else None

    case.proxies[service].fault, run = fault, case.start()
    until(lambda: case.retries(run) or "up_for_retry" in [task["state"] for task in case.stack.tasks(run)])
    outage.clear()
    case.ends_undisturbed(run)
    assert faults == []


def test_stored_files_that_are_truncated_or_deleted_are_made_again(case):
    keys = list(case.store.files(""))
    for ending in ("zones.parquet", "weights.safetensors", "card.json"):
        for key in (found := [key for key in keys if key.endswith(ending)]):
            case.store.write_bytes(key, case.store.read_bytes(key)[:100])
        assert found
    for key in keys:
        if key.startswith(("references/", "runs/", "imagery/lists")):
            case.store.delete(key)
    case.ends_undisturbed(case.start())


def test_a_truncated_sample_stops_the_run_and_is_named(case):
    (key,) = [key for key in case.store.files("samples") if key.endswith("units.parquet")]
    case.store.write_bytes(key, case.store.read_bytes(key)[:1000])
    case.fails(case.start(), key, "damaged", "backup")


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


def test_the_stores_disk_is_full_during_publication(case):
    case.proxies["s3"].fault = lambda method, path: 507 if method == "PUT" and "indicators.gpkg" in path else None
    case.fails(case.start(), "s3://eo-stats/faults", "minimum free drive")


def test_the_credentials_expire_in_the_middle_of_a_run(case):
    def expire():
        case.proxies["s3"].fault = lambda method, path: 400

    case.at_write("/maps/", expire)
    run = case.start()
    case.fails(run, "expired", "credentials")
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


def test_a_promotion_in_the_middle_of_a_run_changes_nothing_in_it(case):
    promoted = case.at_write("/maps/", lambda: case.champion("land-cover/2"))
    invoke("run", "land-use", "--period", JUNE, home=case.home).ok()
    assert promoted.is_set()
    case.ends_undisturbed()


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
    assert "cloudy" in Holds(case.store, "land_use").of(Month(2024, 7))["reason"]

    def mails():
        found = [message_from_bytes(mail.content) for mail in case.mails]
        return [mail for mail in found if "2024-07" in mail["Subject"]]

    (mail,) = until(mails, 60)
    (hook,) = [request.body["text"] for request in case.server.requests if "2024-07" in request.body.get("text", "")]
    assert hook.startswith("eo-stats: faults.land_use failed for 2024-07. The month's own imagery shows 0%")
    assert b"cloudy" in mail.get_payload(0).get_payload(decode=True)
