"""Runs at the start of each Python process that a test starts, since conftest.py puts this folder on PYTHONPATH."""

import gc

# As in eo_stats.core.memory, for the programs that are not ours: it takes a third off the start of Airflow and MLflow.
gc.set_threshold(30_000)
