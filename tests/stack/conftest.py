import os
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest import mock

import pytest
from aiosmtpd.controller import Controller

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.ml.registry import Registry
from tests.archive import Archive, settings, write_communes
from tests.conftest import free_ports
from tests.helpers import train
from tests.proxy import Proxy
from tests.servers import Server
from tests.stack.services import MISSING, Stack, until

LAST_MONTH = Month.of(datetime.now(UTC)).shifted(-1)
INPUTS = "s3://eo-stats/inputs"
#: Each territory's labelled months.
TERRITORIES = {"faults": {"2024-06": 2024}, "past": {"2023-11": 2023, "2024-01": 2024}, "monthly": {}}
# Only the waits differ from compose.yaml.
HURRIED = {
    "EO_STATS_RETRY_SECONDS": "1",
    "EO_STATS_TASK_RETRIES": "2",
    # Each of its turns costs a tenth of a second of processor, with PostgreSQL's share.
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.7",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "15",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "1",
}


class Deployment(SimpleNamespace):
    def configure(self, territory, more=""):
        return self.stack.write_workspace(
            territory, settings(self.archive, territory, INPUTS, TERRITORIES[territory], more)
        )

    def as_client(self, **more):
        """Give this process the variables of the `cli` service."""
        given = self.stack.environment("cli")
        own = {
            name: value for name, value in given.items() if name.startswith(("AWS_", "EO_STATS_", "AIRFLOW__CELERY"))
        }
        return mock.patch.dict(os.environ, own | more)

    def workspace(self, territory):
        return Workspace.open(self.stack.folder / "cli/workspaces" / territory)

    def champion(self, label):
        registry = Registry.of(self.workspace("faults"))
        registry.set_alias(registry.resolve(label), "champion")


@pytest.fixture(scope="package")
def running(simulated, tmp_path_factory):
    """The stack with three territories and two model versions. S3, MLflow and the archive are behind proxies."""
    if MISSING:
        pytest.skip(f"the stack needs {MISSING}")
    folder, (*ports, smtp), mails = tmp_path_factory.mktemp("stack"), free_ports(9, 10), []
    inputs = shutil.copytree(simulated / "inputs", folder / "inputs")
    write_communes(inputs, {2023, 2024, LAST_MONTH.shifted(-1).year, LAST_MONTH.year})

    async def receive(server, session, envelope):
        mails.append(envelope)
        return "250 OK"

    with ExitStack() as closing:
        server, post = (
            closing.enter_context(Server()),
            Controller(SimpleNamespace(handle_DATA=receive), "127.0.0.1", smtp),
        )
        post.start()
        closing.callback(post.stop)
        server.routes["/hook"] = lambda request: {}
        notices = {
            "EO_STATS_NOTIFY": f"{server.url}/hook, office@example.org",
            "AIRFLOW_CONN_SMTP_DEFAULT": f"smtp://127.0.0.1:{smtp}?disable_ssl=true&disable_tls=true&from_email=a@example.org",
        }
        stack = Stack(folder, ports, HURRIED | notices)
        closing.callback(stack.close)
        targets = {"s3": stack.ports["s3"], "mlflow": stack.ports["mlflow"], "source": server.server_port}
        proxies = {name: closing.enter_context(Proxy(port)) for name, port in targets.items()}
        stack.addresses |= {name: proxies[name].address for name in ("s3", "mlflow")}
        archive = Archive(server, inputs, proxies["source"].url)
        found = Deployment(stack=stack, proxies=proxies, archive=archive, server=server, mails=mails)
        home, *_ = [found.configure(territory) for territory in TERRITORIES]
        stack.start_storage()
        with found.as_client():
            files = found.workspace("faults").store.access.bucket.filesystem()
            for path in (*inputs.glob("*.gpkg"), *inputs.glob("*.tif")):
                files.put_file(str(path), f"{INPUTS}/{path.name}")
            archive.add("faults", "2024-06", "2024-06")
            for seed in (0, 1):
                train(home, "land_use", seed=seed)
        stack.start_airflow()
        for territory in TERRITORIES:
            until(lambda name=territory: stack.airflow.ask("GET", f"dags/{name}.land_use"), what=territory)
        yield found


@pytest.fixture
def deployment(running):
    with running.as_client():
        yield running
        for proxy in running.proxies.values():
            proxy.heal()
        running.champion("land-cover/1")
