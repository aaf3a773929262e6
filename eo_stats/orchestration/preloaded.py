"""The `airflow` command with the libraries already imported: `python -m eo_stats.orchestration.preloaded ARGUMENTS`.

A worker forks a process for each task, which would otherwise spend seconds on its imports. Nothing here may
touch the GPU or start a thread, since neither survives a fork.
"""

import gc
import importlib

from eo_stats.core.memory import collect_less_often
from eo_stats.core.parallel import bound_library_threads

_MODULES = (
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.decorators.sensor",
    "airflow.sdk.execution_time.task_runner",
    "eo_stats.orchestration.wiring",
    "eo_stats.products.steps",
    "eo_stats.products.training",
    "eo_stats.products.pictures",
    "eo_stats.models.segmentation",
    "eo_stats.models.segmenters",
    "eo_stats.models.compact",
    "eo_stats.models.forest",
    "eo_stats.publication.formats",
    "aiobotocore.session",
    "boto3",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "s3fs",
    "segmentation_models_pytorch",
)


def main() -> None:
    """Import, then hand over to Airflow."""
    gc.disable()
    bound_library_threads()
    from airflow.__main__ import main as airflow

    for name in _MODULES:
        importlib.import_module(name)
    # The collector would go through it all again in each task, and copy its pages.
    gc.freeze()
    collect_less_often()
    gc.enable()
    airflow()


if __name__ == "__main__":
    main()
