"""The `airflow` command with the libraries already imported: `python -m eo_stats.orchestration.preloaded ARGUMENTS`.

A worker forks a process for each task, which would otherwise spend seconds on its imports. Nothing here may
touch the GPU or start a thread, since neither survives a fork.
"""

import gc
import importlib
import os
from importlib.metadata import entry_points

from eo_stats.core.memory import collect_less_often
from eo_stats.core.parallel import bound_library_threads

# Some are private to Airflow and MLflow. They are only imported, never called.
MODULES = (
    "airflow.providers.standard.decorators.python",
    "airflow.providers.standard.decorators.sensor",
    "airflow.sdk.execution_time.task_runner",
    "eo_stats.orchestration.dags",
    "eo_stats.pipeline.champion",
    "eo_stats.pipeline.publishing",
    "eo_stats.publication.vintage_files",
    "aiobotocore.session",
    "boto3",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "s3fs",
)


def main() -> None:
    """Import, then hand over to Airflow."""
    # Python's default, forkserver, would start each of the local executor's workers without these imports.
    os.environ.setdefault("AIRFLOW__CORE__MP_START_METHOD", "fork")
    gc.disable()
    bound_library_threads()
    airflow = entry_points(group="console_scripts")["airflow"].load()
    from eo_stats.pipeline.product import all_products

    for name in (*MODULES, *(module for product in all_products() for module in product.preloaded)):
        importlib.import_module(name)
    # The collector would go through it all again in each task, and copy its pages.
    gc.freeze()
    collect_less_often()
    gc.enable()
    airflow()


if __name__ == "__main__":
    main()
