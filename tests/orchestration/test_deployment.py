"""The deployment's files, its territories and its pools, without running it."""

import re
import time
from pathlib import Path

import jwt
import pytest
import yaml

from eo_stats import __version__
from eo_stats.core.deployment import folders, open_workspace
from eo_stats.core.errors import ConfigError, StoreError
from eo_stats.core.store import Store
from eo_stats.core.workspace import Workspace
from eo_stats.earth.service_pools import IGN
from eo_stats.orchestration import doctor
from eo_stats.orchestration.pools import GPU, first_slots
from eo_stats.pipeline.product import product_named
from eo_stats.pipeline.resources import Pools
from tests.helpers import invoke
from tests.proxy import CUT, DOWN, Proxy
from tests.stack.services import DOCKER, MISSING, compose_config


@pytest.mark.skipif("docker-compose" in MISSING, reason="Compose is not installed")
def test_the_stack_has_pinned_images_ports_on_loopback_and_no_default_password(tmp_path):
    services = compose_config(tmp_path / "passwords", "compose.cuda.yaml")["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(re.search(r":\d+\.\d+", service["image"]) for service in services.values())
    assert services["gpu-worker"]["image"] == f"eo-stats:{__version__}-cuda"
    assert services["worker"]["image"] == f"eo-stats:{__version__}-cpu"
    made = re.findall(r"^(\w+)=", (tmp_path / "passwords").read_text(), re.MULTILINE)
    uses = re.findall(r"\$\{(\w+)(.{0,2})", (DOCKER / "compose.yaml").read_text())
    assert {name for name, rule in uses if rule == ":?"} == set(made)
    assert not [name for name, rule in uses if name in made and rule != ":?"]
    assert (tmp_path / "passwords").stat().st_mode & 0o077 == 0


@pytest.mark.skipif("docker-compose" in MISSING, reason="Compose is not installed")
@pytest.mark.parametrize("more_files", [[], ["compose.cuda.yaml"]], ids=["cpu", "cuda"])
def test_one_service_builds_each_image_and_workers_end_their_task_before_they_stop(tmp_path, more_files):
    services = compose_config(tmp_path / "passwords", *more_files)["services"]
    ours = [service for service in services.values() if service["image"].startswith("eo-stats:")]
    builders = [service for service in ours if "build" in service]
    assert sorted(service["image"] for service in builders) == sorted({service["image"] for service in ours})
    for service in builders:
        assert service["image"].endswith(service["build"]["target"])
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    assert {service["pull_policy"] for service in ours} == {"never"}
    assert [services[name]["environment"]["DUMB_INIT_SETSID"] for name in ("worker", "gpu-worker")] == ["0", "0"]


def test_the_image_and_the_chart_name_the_tested_releases():
    airflow = re.search(r"^apache-airflow==(.*)", (DOCKER.parent / "constraints.txt").read_text(), re.MULTILINE)[1]
    values, dockerfile = yaml.safe_load((DOCKER / "helm-values.yaml").read_text()), (DOCKER / "Dockerfile").read_text()
    assert (values["airflowVersion"], values["images"]["airflow"]["tag"]) == (airflow, f"{__version__}-cuda")
    assert f"apache/airflow:slim-{airflow}-" in dockerfile
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE) == ["50000"]


def test_territories_get_pools_for_their_services_and_may_not_share_a_store(tmp_path, monkeypatch):
    for name, code in (("Drôme nord", "26"), ("mayotte", "976")):
        invoke("init", tmp_path / name, "--territory", code).ok()
    monkeypatch.setenv("EO_STATS_WORKSPACES", str(tmp_path))
    monkeypatch.setenv("EO_STATS_GPUS", "3")
    assert list(folders()) == ["Drôme_nord", "mayotte"]
    satellites = "eo_stats_earth_search_aws_element84_com"
    mayotte = open_workspace("mayotte")
    assert [first_slots(pool) for pool in (GPU, IGN, satellites)] == [3, 2, 8]
    assert product_named("land_use").pools(mayotte) == Pools(IGN, satellites)
    assert product_named("orchards").pools(mayotte) == Pools(IGN, IGN, IGN)
    monkeypatch.setenv("EO_STATS_STORE__URL", "s3://figures/all")
    with pytest.raises(ConfigError, match="the same store"):
        open_workspace("mayotte")
    monkeypatch.setenv("EO_STATS_STORE__URL", "s3://figures/{workspace}")
    assert open_workspace("mayotte").store.url == "s3://figures/mayotte"


@pytest.mark.parametrize(("days", "passes"), [(6, False), (90, True), (None, False)])
def test_the_doctor_finds_credentials_that_will_not_reach_the_next_run(simulated, monkeypatch, days, passes):
    token = jwt.encode({"exp": time.time() + days * 86_400}, jwt.Key.load("k" * 32, "HS256")) if days else "opaque"
    monkeypatch.setenv("AWS_SESSION_TOKEN", token)
    monkeypatch.setenv("EO_STATS_STORE__URL", "s3://figures")
    name, passed, said = next(doctor.examine(Workspace.open(simulated)))
    assert (name, passed, "service account" in said, token in said) == ("Credentials", passes, not passes, False)


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("fault", [400, 403, 500, DOWN, CUT])
def test_a_failing_store_is_never_taken_for_an_empty_one(bucket, s3_endpoint, fault):
    with Proxy(int(s3_endpoint.rpartition(":")[2])) as proxy:
        store = Store(bucket, proxy.url)
        store.append("ledger", {})
        proxy.fault = lambda method, path: fault
        for ask, key in ((store.numbers, "ledger"), (store.files, "ledger"), (store.has, "ledger/v1.json")):
            with pytest.raises(StoreError, match="cannot be used"):
                ask(key)


@pytest.mark.xdist_group("s3")
def test_a_record_whose_answer_was_lost_is_written_once(bucket, s3_endpoint):
    with Proxy(int(s3_endpoint.rpartition(":")[2])) as proxy:
        store, faults = Store(bucket, proxy.url), [CUT]
        proxy.fault = lambda method, path: faults.pop() if method == "PUT" and faults else None
        assert (store.append("ledger", {"writer": "a"}), store.numbers("ledger"), faults) == (1, [1], [])
