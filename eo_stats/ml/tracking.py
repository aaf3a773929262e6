"""The MLflow run of one training: its parameters, curves, figures, checkpoint and model."""

import io
import tempfile
from contextlib import redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow

from eo_stats import __version__
from eo_stats.ml import serialisation
from eo_stats.ml.card import Version
from eo_stats.ml.mlflow_internals import delete_artifact

if TYPE_CHECKING:
    from eo_stats.ml.network import Network
    from eo_stats.ml.trainer import Tensors

_CHECKPOINTS = "checkpoints"


def _metric_name(score: str) -> str:
    """Say what a score was measured on: a comparison's `sample_accuracy` may be far below `validation_accuracy`."""
    return "training_loss" if score == "loss" else f"validation_{score}"


class TrackedRun:
    """The active run, which trains the model of some name. `Registry.run` opens it."""

    def __init__(self, name: str, client: mlflow.MlflowClient, run_id: str) -> None:
        self._name = name
        self._client = client
        self._run_id = run_id

    def describe(self, parameters: dict[str, Any]) -> None:
        """Record what the training was given."""
        mlflow.log_params(parameters)

    def log(self, scores: dict[str, float], step: int | None = None) -> None:
        """Record the loss and the validation set's scores, as points of their curves if a step is given."""
        mlflow.log_metrics({_metric_name(name): value for name, value in scores.items()}, step)

    def log_json(self, name: str, record: dict[str, Any]) -> None:
        """Attach a JSON file."""
        mlflow.log_dict(record, name)

    def log_figure(self, name: str, figure: Any) -> None:
        """Attach a matplotlib figure."""
        mlflow.log_figure(figure, name)

    def save_checkpoint(self, state: Tensors) -> None:
        """Add a checkpoint, then drop the earlier ones, so that there is always a whole one."""
        from safetensors.torch import save_file

        earlier = self._checkpoints()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{int(Path(earlier[0]).stem) + 1 if earlier else 1:06d}.safetensors"
            save_file({name: value.cpu().contiguous() for name, value in state.items()}, path)
            mlflow.log_artifact(str(path), _CHECKPOINTS)
        for name in earlier:
            delete_artifact(name)

    def checkpoint(self) -> Tensors | None:
        """Return the newest whole checkpoint, if there is one."""
        from safetensors import SafetensorError
        from safetensors.torch import load

        for name in self._checkpoints():
            with tempfile.TemporaryDirectory() as folder:
                try:
                    return load(Path(self._client.download_artifacts(self._run_id, name, folder)).read_bytes())
                except SafetensorError:  # the interruption came while it was being written
                    continue
        return None

    def _checkpoints(self) -> list[str]:
        """Return the checkpoints' paths among the run's artifacts, the newest first."""
        return sorted((file.path for file in self._client.list_artifacts(self._run_id, _CHECKPOINTS)), reverse=True)

    def register(self, network: Network) -> Version:
        """Save a network as the next version of the model, in a form that `mlflow.pyfunc` loads. It names the run."""
        mlflow.log_metrics({f"final_{_metric_name(name)}": value for name, value in network.card.scores.items()})
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / "network"
            folder.mkdir()
            serialisation.save(network, folder)
            logged = mlflow.pyfunc.log_model(
                name=self._name.replace(".", "_"),  # MLflow allows no dot here
                loader_module="eo_stats.models.pyfunc",
                data_path=str(folder),
                pip_requirements=[f"eo-stats=={__version__}"],
            )
        tags = {"origin": network.card.origin} if network.card.origin and not network.card.base else None
        with redirect_stderr(io.StringIO()):  # MLflow announces the version itself
            label = f"{self._name}/{mlflow.register_model(logged.model_uri, self._name, tags=tags).version}"
        self._client.update_run(self._run_id, name=f"{label} ({network.card.architecture})")
        for name in self._checkpoints():
            delete_artifact(name)
        return Version(label, f"models:/{label}", logged.run_id)
