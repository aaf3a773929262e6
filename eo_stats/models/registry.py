"""The MLflow tracking store and model registry."""

import io
import logging
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eo_stats import __version__
from eo_stats.core.errors import ModelError, StoreError, first_cause, suggest
from eo_stats.core.settings import Tracking
from eo_stats.core.workspace import FILE_NAME, Workspace, home
from eo_stats.models import architectures
from eo_stats.models.card import CARD_FILE

# MLflow would retry an unreachable server for four minutes, and draw its own progress bars.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

if TYPE_CHECKING:
    from eo_stats.models.network import Network

CHAMPION = "champion"
_NAME = r"[A-Za-z0-9][\w.-]*"
_REFERENCE = re.compile(rf"(?:models:/)?(?P<name>{_NAME})(?:@(?P<alias>[\w-]+)|/(?P<version>\d+|latest))?")
_PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Version:
    """One model, which never changes.

    Attributes:
        label: As users name it: `land-cover/3`.
        uri: As MLflow names it.
        run_id: The MLflow run that trained it.
    """

    label: str
    uri: str
    run_id: str = ""


def check_name(name: str) -> None:
    """Refuse a name that could not be told from an alias or a version."""
    if not re.fullmatch(_NAME, name):
        raise ModelError(f"'{name}' cannot name a model. Use letters, digits, '-', '_' and '.'.")


class Registry:
    """A workspace's MLflow: a server, or by default a SQLite file in the folder."""

    def __init__(self, folder: Path, tracking: Tracking) -> None:
        self._experiment = tracking.experiment
        self._local = folder / "mlflow"
        external = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = external or f"sqlite:///{self._local / 'mlflow.db'}"
        self._artifacts = None if self.uri.startswith("http") else str(self._local / "artifacts")
        if not external:
            self._local.mkdir(parents=True, exist_ok=True)
            self._follow_move()
        with self._explained():
            self._select()
            self._client = mlflow.MlflowClient(self.uri, self.uri)

    @classmethod
    def of(cls, workspace: Workspace | None = None) -> "Registry":
        """Return a workspace's registry; by default the current folder's, which need not be a workspace."""
        if workspace is None and not (home() / FILE_NAME).exists():
            return cls(home(), Tracking())
        workspace = workspace or Workspace.open()
        return cls(workspace.home, workspace.settings.tracking)

    def find(self, reference: str) -> Version | None:
        """Return the version that `NAME`, `NAME@alias`, `NAME/3` or a URI means; None if a bare name is new."""
        parts = _REFERENCE.fullmatch(reference)
        if parts is None or re.fullmatch(r"models:/m-[0-9a-f]{32}", reference):
            return Version(reference, reference)
        name, alias, number = parts["name"], parts["alias"], parts["version"]
        with self._explained():
            versions = {int(found.version): found for found in self._client.search_model_versions(f"name = '{name}'")}
            aliases = self._client.get_registered_model(name).aliases if versions else {}
        if not versions and not number and alias in (None, CHAMPION):
            return None
        if alias and alias not in aliases:
            raise ModelError(f"The model {name} has no alias '{alias}'. {suggest(alias, aliases)}")
        newest = max(versions, default=0)
        chosen = newest if number == "latest" else int(number or aliases.get(alias or CHAMPION, newest))
        if chosen not in versions:
            raise ModelError(f"The model {name} has no version {number}. {suggest(str(number), map(str, versions))}")
        return Version(f"{name}/{chosen}", f"models:/{name}/{chosen}", versions[chosen].run_id or "")

    def resolve(self, reference: str) -> Version:
        """Like `find`, for a model that must exist."""
        version = self.find(reference)
        if version is None:
            with self._explained():
                names = [model.name for model in self._client.search_registered_models()]
            hint = suggest(reference, names) if names else "Train one with `eo-stats train`."
            raise ModelError(f"There is no model '{reference}' in {self.uri}. {hint}")
        return version

    @contextmanager
    def files(self, version: Version) -> Iterator[Path]:
        """Yield a local folder with a version's card and weights."""
        with tempfile.TemporaryDirectory() as folder:
            with self._explained():
                self._select()
                root = Path(mlflow.artifacts.download_artifacts(version.uri, dst_path=folder))
            card = next(root.rglob(CARD_FILE), None)
            if card is None:
                raise ModelError(f"{version.label} was not made by eo-stats. Train one with `eo-stats train`.")
            yield card.parent

    def load(self, version: Version) -> "Network":
        """Return a version's network."""
        with self.files(version) as folder:
            return architectures.load(folder)

    def set_alias(self, version: Version, alias: str) -> None:
        """Point an alias at a registered version."""
        name, _, number = version.label.partition("/")
        with self._explained():
            self._client.set_registered_model_alias(name, alias, number)

    @contextmanager
    def run(self, name: str) -> Iterator["Run"]:
        """Open an MLflow run for training a model of that name."""
        check_name(name)
        with self._explained():
            self._select()
            experiment = self._client.get_experiment_by_name(self._experiment)
            number = (
                experiment.experiment_id
                if experiment
                else self._client.create_experiment(self._experiment, self._artifacts)
            )
            with mlflow.start_run(experiment_id=number, run_name=name, tags={"eo_stats": __version__}):
                yield Run(name)

    def _select(self) -> None:
        """Point MLflow's own functions at this registry. The setter also exports a variable, which is undone."""
        before = os.environ.pop("MLFLOW_TRACKING_URI", None)
        mlflow.set_tracking_uri(self.uri)
        mlflow.set_registry_uri(self.uri)
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        if before is not None:
            os.environ["MLFLOW_TRACKING_URI"] = before

    def _follow_move(self) -> None:
        """MLflow records absolute paths: rewrite them if the workspace has been moved or copied."""
        marker, database = self._local / "location", self._local / "mlflow.db"
        before = marker.read_text(encoding="utf-8") if marker.exists() else None
        if before == str(self._local):
            return
        if before and database.exists():
            with closing(sqlite3.connect(database)) as connection, connection:
                for table, column in _PATH_COLUMNS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (before, str(self._local))
                    )
        marker.write_text(str(self._local), encoding="utf-8")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError) as error:
            raise StoreError(
                f"MLflow at {self.uri} cannot be used: {first_cause(error)[:160]}. Check tracking.uri, and that it "
                "runs."
            ) from None


class Run:
    """The MLflow run of one training."""

    def __init__(self, name: str) -> None:
        self._name = name

    def describe(self, parameters: dict[str, Any]) -> None:
        """Record what the training was given."""
        mlflow.log_params(parameters)

    def log(self, scores: dict[str, float], step: int | None = None) -> None:
        """Record scores, as points of their curves if a step is given."""
        mlflow.log_metrics(scores, step)

    def log_json(self, name: str, record: dict[str, Any]) -> None:
        """Attach a JSON file."""
        mlflow.log_dict(record, name)

    def register(self, network: "Network") -> Version:
        """Save a network as the next version of the model, in a form that `mlflow.pyfunc` loads."""
        self.log({f"final_{key}": value for key, value in network.card.scores.items()})
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / "network"
            folder.mkdir()
            architectures.save(network, folder)
            logged = mlflow.pyfunc.log_model(
                name="model",
                loader_module="eo_stats.models.pyfunc",
                data_path=str(folder),
                pip_requirements=[f"eo-stats=={__version__}"],
            )
        with redirect_stderr(io.StringIO()):  # MLflow announces the version itself
            label = f"{self._name}/{mlflow.register_model(logged.model_uri, self._name).version}"
        return Version(label, f"models:/{label}", logged.run_id)
