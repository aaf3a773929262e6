"""Lets `mlflow.pyfunc.load_model` open a model, without pickled code. Registered models name this module."""

from pathlib import Path
from typing import Any

from eo_stats.ml import serialisation
from eo_stats.ml.inference import Runner
from eo_stats.ml.task import task_named


class _Model:
    def __init__(self, folder: Path) -> None:
        self._runner = Runner(serialisation.load(folder))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """Return what the model's task gives for an input."""
        return task_named(self._runner.network.card.task).predict(self._runner, model_input)


def _load_pyfunc(path: str) -> _Model:
    """MLflow calls the function of this name."""
    return _Model(Path(path))
