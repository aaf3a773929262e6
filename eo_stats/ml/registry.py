"""The MLflow tracking store and model registry."""

import io
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eo_stats import __version__
from eo_stats.core import progress
from eo_stats.core.errors import ModelError, StoreError, first_cause, suggest
from eo_stats.core.settings import TrackingSettings
from eo_stats.core.workspace import FILE_NAME, Workspace, home
from eo_stats.ml import serialisation
from eo_stats.ml.card import CARD_FILE, Card, Version
from eo_stats.ml.links import run_link
from eo_stats.ml.task import Pretrained, tasks

# MLflow would retry an unreachable server for four minutes, and draw its own progress bars.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from eo_stats.ml.mlflow_internals import relocate_artifacts, select_store
from eo_stats.ml.tracking import TrackedRun

if TYPE_CHECKING:
    from eo_stats.ml.network import Network

CHAMPION = "champion"
_NAME = r"[A-Za-z0-9][\w.-]*"
_REFERENCE = re.compile(rf"(?:models:/)?(?P<name>{_NAME})(?:@(?P<alias>[\w-]+)|/(?P<version>\d+|latest))?")
_NOTE = "mlflow.note.content"
_ON_VALIDATION_SET = (
    "The `validation_` scores come from a part of the training labels, and are optimistic. Those that start with "
    "`final_` are the registered model's. For its accuracy on the territory, see `sample_accuracy` in a comparison."
)
_ON_SAMPLE = (
    "The `sample_` scores are estimated from the territory's probability sample, outside every training region."
)

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)


def check_name(name: str) -> None:
    """Refuse a name that could not be told from an alias or a version."""
    if not re.fullmatch(_NAME, name):
        raise ModelError(f"'{name}' cannot name a model. Use letters, digits, '-', '_' and '.'.")


def name_in(reference: str) -> str:
    """Return the name in `NAME`, `NAME@alias`, `NAME/3` or their URIs."""
    return re.split("[@/]", reference.removeprefix("models:/"))[0]


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"


class Registry:
    """A workspace's MLflow: a server, or by default a SQLite file in the folder."""

    def __init__(self, folder: Path, tracking: TrackingSettings) -> None:
        self._experiment = tracking.experiment
        self._local = folder / "mlflow"
        self._in_workspace = (folder / FILE_NAME).exists()
        external = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = external or f"sqlite:///{self._local / 'mlflow.db'}"
        self._artifacts = None if self.uri.startswith("http") else str(self._local / "artifacts")
        if not external:
            self._local.mkdir(parents=True, exist_ok=True)
            self._follow_move()
        with self._explained():
            select_store(self.uri)
            self._client = mlflow.MlflowClient(self.uri, self.uri)

    @classmethod
    def of(cls, workspace: Workspace | None = None) -> Registry:
        """Return a workspace's registry; by default the current folder's, which need not be a workspace."""
        if workspace is None and not (home() / FILE_NAME).exists():
            return cls(home(), TrackingSettings())
        workspace = workspace or Workspace.open()
        return cls(workspace.home, workspace.settings.tracking)

    def find(self, reference: str) -> Version | None:
        """Return the version that `NAME`, `NAME@alias`, `NAME/3` or a URI means; None if a bare name is new.

        A model that someone else has published is registered the first time that it is named.
        """
        for task in tasks().values():
            if pretrained := task.pretrained(reference):
                return self._adopt(pretrained)
        parts = _REFERENCE.fullmatch(reference)
        if parts is None or re.fullmatch(r"models:/m-[0-9a-f]{32}", reference):
            return Version(reference, reference)
        name = parts["name"]
        alias = parts["alias"]
        number = parts["version"]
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

    def _adopt(self, pretrained: Pretrained) -> Version:
        with self._explained():
            versions = self._client.search_model_versions(f"name = '{pretrained.name}'")
        for version in versions:
            if version.tags.get("origin") == pretrained.origin:
                return self.resolve(f"models:/{pretrained.name}/{version.version}")
        network = pretrained.network()
        with self.run(pretrained.name) as run:
            run.describe(network.card.model_dump(include={"architecture", "origin", "resolution", "classes"}))
            return run.register(network)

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
                select_store(self.uri)
                root = Path(mlflow.artifacts.download_artifacts(version.uri, dst_path=folder))
            card = next(root.rglob(CARD_FILE), None)
            if card is None:
                raise ModelError(f"{version.label} was not made by eo-stats. Train one with `eo-stats train`.")
            yield card.parent

    def card(self, version: Version) -> Card:
        """Return a version's description."""
        with self.files(version) as folder:
            return serialisation.load_card(folder)

    def load(self, version: Version) -> Network:
        """Return a version's network."""
        with self.files(version) as folder:
            return serialisation.load(folder)

    def set_alias(self, version: Version, alias: str, tags: dict[str, str] | None = None) -> None:
        """Point an alias at a registered version, and note on it why."""
        name, _, number = version.label.partition("/")
        with self._explained():
            self._client.set_registered_model_alias(name, alias, number)
            for key, value in (tags or {}).items():
                self._client.set_model_version_tag(name, number, key, value)

    def pin_champion(self, name: str) -> None:
        """Keep a model's present version in use. Without the alias, the next one registered would take its place."""
        if current := self.find(name):
            self.set_alias(current, CHAMPION)

    def copy(self, version: Version, name: str) -> Version:
        """Register a version again, under another name."""
        with self._explained(), redirect_stderr(io.StringIO()):
            select_store(self.uri)
            return self.resolve(f"{name}/{self._client.copy_model_version(version.uri, name).version}")

    def labels(self) -> list[str]:
        """Return every version, as users name it."""
        with self._explained():
            found = sorted((version.name, int(version.version)) for version in self._client.search_model_versions())
        return [f"{name}/{number}" for name, number in found]

    def log_comparison(
        self, parameters: dict[str, Any], verdict: str, models: dict[str, dict[str, float]], files: Path
    ) -> str:
        """Record a comparison as a run with a child for each model.

        Args:
            parameters: What was compared, and on what, with its `period` and its `sample`.
            verdict: The conclusion, shown as the run's description.
            models: Each model's metrics, by its label.
            files: A folder to attach.

        Returns:
            The id of the parent run.
        """
        ground = f"sample {parameters['sample']} of {parameters['period']}"
        started = _now()
        with self._started(f"{' vs '.join(models)}, {ground} ({started})", {_NOTE: verdict}) as parent:
            mlflow.log_params(parameters)
            mlflow.log_artifacts(str(files))
            for label, metrics in models.items():
                name = f"{label} on {ground} ({started})"
                with mlflow.start_run(None, parent.info.experiment_id, name, nested=True, tags={_NOTE: _ON_SAMPLE}):
                    mlflow.log_params({"model": label, **parameters})
                    mlflow.log_metrics(metrics)
        return parent.info.run_id

    @contextmanager
    def run(self, name: str, configuration_hash: str = "") -> Iterator[TrackedRun]:
        """Open an MLflow run for training a model, or reopen one of the same configuration that did not finish.

        Args:
            name: The model's name.
            configuration_hash: Of all that decides the training. Without one, the run is always a new one.
        """
        check_name(name)
        resumed = self._unfinished(name, configuration_hash) if configuration_hash else None
        tags = {"recipe": configuration_hash, "model": name, _NOTE: _ON_VALIDATION_SET}
        with self._started(f"{name}, started {_now()}", tags, resumed) as active:
            yield TrackedRun(name, self._client, active.info.run_id)

    def _unfinished(self, name: str, configuration_hash: str) -> str | None:
        with self._explained():
            same = f"tags.recipe = '{configuration_hash}' and attributes.status != 'FINISHED'"
            runs = self._client.search_runs([self._experiment_id()], same)
        # Release 0.3.0 gave a run its model's name, and no tag.
        return next((run.info.run_id for run in runs if run.data.tags.get("model", run.info.run_name) == name), None)

    def _experiment_id(self) -> str:
        if experiment := self._client.get_experiment_by_name(self._experiment):
            return experiment.experiment_id
        # Without a kind, MLflow's pages open on its views of language models.
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return self._client.create_experiment(self._experiment, self._artifacts, kind)

    @contextmanager
    def _started(self, name: str, tags: dict[str, str], resumed: str | None = None) -> Iterator[mlflow.ActiveRun]:
        """Make a run the active one, and say where to follow it."""
        with self._explained():
            select_store(self.uri)
            with mlflow.start_run(resumed, self._experiment_id(), name, tags={"eo_stats": __version__, **tags}) as run:
                progress.done(run_link(self.uri, run.info.experiment_id, run.info.run_id, self._in_workspace))
                yield run

    def _follow_move(self) -> None:
        """MLflow records absolute paths: rewrite them if the workspace has been moved or copied."""
        marker = self._local / "location"
        database = self._local / "mlflow.db"
        before = marker.read_text(encoding="utf-8") if marker.exists() else None
        if before == str(self._local):
            return
        if before and database.exists():
            relocate_artifacts(database, before, str(self._local))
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
