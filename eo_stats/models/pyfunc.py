"""Lets `mlflow.pyfunc.load_model` open a model, without pickled code."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import ModelError, listing
from eo_stats.models import architectures
from eo_stats.models.detections import find_trees
from eo_stats.models.grounds import Ground
from eo_stats.models.runner import Runner
from eo_stats.models.segmentation import classify
from eo_stats.models.series import fill_dates


class _Model:
    def __init__(self, folder: Path) -> None:
        self._runner = Runner(architectures.load(folder))

    def predict(self, model_input: np.ndarray, params: Any = None) -> Any:
        """Take (bands, rows, columns) at the model's resolution and scale, or a batch of them.

        Return class values as (rows, columns), or trees as rows of left, top, right, bottom, class and score.
        """
        card, values = self._runner.network.card, np.asarray(model_input, np.float32)
        if values.ndim == 4:
            results = [self.predict(image) for image in values]
            return results if card.task == "trees" else np.stack(results)
        if values.ndim != 3 or len(values) != len(card.bands) * card.dates:
            raise ModelError(
                f"The input has the shape {values.shape}. Give (bands, rows, columns) of {listing(card.bands, 15)}"
                + (f", for each of {card.dates} dates in turn." if card.dates > 1 else ".")
            )
        values = fill_dates(values.reshape(card.dates, -1, *values.shape[1:]).copy()).reshape(values.shape)
        box = GeoBox(values.shape[1:], Affine.identity(), None)
        read = Ground(box, values, None).read
        return find_trees(self._runner, read, box) if card.task == "trees" else classify(self._runner, read, box)


def _load_pyfunc(path: str) -> _Model:
    """MLflow calls the function of this name."""
    return _Model(Path(path))
