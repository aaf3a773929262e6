import gc
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
import requests
from filelock import FileLock
from hypothesis import settings

from tests.released import make_workspaces
from tests.seaweed import is_spinning
from tests.servers import Server

_STARTUP = Path(__file__).parent / "startup"
#: The fixtures that train a network or start MLflow.
_SLOW_FIXTURES = {"produced", "released", "mlflow_server"}

for _name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "AIRFLOW", "EO_STATS_"))]:
    if _name not in ("EO_STATS_TEST_DATA", "AWS_CA_BUNDLE"):
        del os.environ[_name]
# Without credentials, botocore and GDAL would try the cloud's metadata address.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-never-logged",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
gc.set_threshold(30_000)  # as in startup/sitecustomize.py
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put the longest work first, so that the workers end together on short tests."""
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    items.sort(key=lambda item: [not item.get_closest_marker(name) for name in ("stack", "xdist_group", "slow")])


@pytest.fixture(autouse=True)
def _forget_tracking_uri():
    """MLflow exports the address that it is given, which would send the next test's workspace to this test's store."""
    yield
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("EO_STATS_TEST_DATA"):
        pytest.skip("EO_STATS_TEST_DATA does not name the folder of real data")
    return Path(os.environ["EO_STATS_TEST_DATA"])


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("eo_stats.earth.sources.web.BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("eo_stats.earth.geo.rasters.BACKOFF_SECONDS", 0.001)


def free_ports(count, skip=0):
    """Return unused ports. SeaweedFS also takes each plus 10000, which must stay below the ephemeral ones."""
    ports = []
    for port in range(20_000 + os.getpid() % 100 * 20 + skip, 22_700):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) and probe.connect_ex(("127.0.0.1", port + 10_000)):
                ports.append(port)
        if len(ports) == count:
            return ports
    raise RuntimeError("no free port")


def serve(command, ready, folder):
    """Run a server until the generator is closed."""
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                requests.get(ready, timeout=5)
                break
            except requests.RequestException:
                assert process.poll() is None, (folder / "server.log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.2)
        yield
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    """SeaweedFS where it is installed, else moto's server."""
    folder, (s3, master, volume, filer) = tmp_path_factory.mktemp("s3"), free_ports(4)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(s3)]
    if shutil.which("weed"):
        options = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.port": s3, "s3.port.iceberg": 0}
        options |= {"master.port": master, "volume.port": volume, "filer.port": filer, "volume.max": 200}
        options |= {"master.volumeSizeLimitMB": 256, "master.telemetry": "false"}
        command = ["weed", "server", "-s3", *(f"-{key}={value}" for key, value in options.items())]
        # Each bucket would otherwise take seven of the volumes.
        command = ["env", "WEED_MASTER_VOLUME_GROWTH_COPY_1=1", *command]
    served = False
    for attempt in range(6):
        shutil.rmtree(folder)
        folder.mkdir()
        for _ in serve(command, f"http://127.0.0.1:{s3}", folder):
            if attempt == 5 or not is_spinning(folder / "server.log"):
                yield f"http://127.0.0.1:{s3}"
                served = True
        if served:
            return


@pytest.fixture
def bucket(s3_endpoint):
    """A new bucket's address."""
    import boto3

    name = f"test-{uuid.uuid4().hex[:10]}"
    boto3.client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def mlflow_server(tmp_path_factory):
    folder, (port,) = tmp_path_factory.mktemp("mlflow"), free_ports(1)
    command = ["env", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false", sys.executable, "-m", "mlflow", "server"]
    command += [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///mlflow.db",
    ]
    for _ in serve(command, f"http://127.0.0.1:{port}/health", folder):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """A function that returns a folder, which only the first worker to ask for it fills."""
    own = tmp_path_factory.getbasetemp()
    common = own if worker_id == "master" else own.parent

    def folder_of(name, fill):
        folder = common / name
        done = common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def simulated(made_once):
    """A tiny simulated workspace on which nothing has run. Copy it before changing it."""
    from eo_stats.demo.create import create
    from eo_stats.demo.world import TINY
    from tests.helpers import edit

    def fill(folder):
        create(folder, TINY, offline=True)
        edit(folder, "steps = 250", "steps = 60", "steps = 120", "steps = 50", "size = 2000", "size = 600")
        edit(folder, "steps = 80", "steps = 40")
        edit(folder, "tile_size = 512", "tile_size = 128", "tile_size = 2048", "tile_size = 768")
        edit(folder, "size = 120", "size = 30", "[land_use]\n", "[land_use]\nself_training = false\n")

    return made_once("simulated", fill)


@pytest.fixture(scope="session")
def produced(simulated, made_once):
    from tests.helpers import produce

    def fill(folder):
        shutil.copytree(simulated, folder)
        produce(folder, "land_use", "2023-06")
        produce(folder, "orchards", "2024-06")

    return made_once("produced", fill)


@pytest.fixture(scope="session")
def released(made_once):
    """The folder of the workspaces that release 0.3.0 made. Copy one before changing it."""
    return made_once("released", make_workspaces)


@pytest.fixture
def fresh(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "a workspace")


@pytest.fixture
def home(produced, tmp_path):
    """A copy of the simulated workspace with both models, land use of 2023-06, and orchards of 2024-06."""
    return shutil.copytree(produced, tmp_path / "a workspace")
