"""Another program with fewer garbage collections: `python -m eo_stats.orchestration.launcher MODULE ARGUMENTS`.

Airflow's and MLflow's servers would otherwise spend a third of their start in Python's collector.
"""

import runpy
import sys

from eo_stats.core.memory import collect_less_often

if __name__ == "__main__":
    collect_less_often()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
