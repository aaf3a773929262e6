"""The `airflow` command with the libraries already imported: `python -m eo_stats.orchestration.preloaded ARGUMENTS`.

A worker forks a process for each task, which would otherwise spend seconds on its imports. Nothing here may
touch the GPU or start a thread, since neither survives a fork.
"""

import gc
import importlib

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
    "eo_stats.publication.formats",
    "aiobotocore.session",
    "boto3",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "s3fs",
    "segmentation_models_pytorch",
)


def main() -> None:
    """Import, then hand over to Airflow."""
    from airflow.__main__ import main as airflow

    gc.disable()
    for name in _MODULES:
        importlib.import_module(name)
    # The collector would go through it all again in each task, and copy its pages.
    gc.freeze()
    gc.enable()
    airflow()


if __name__ == "__main__":
    main()
