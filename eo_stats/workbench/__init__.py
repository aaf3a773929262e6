"""The statisticians' web pages, served inside Airflow."""

#: Where Airflow mounts it.
PREFIX = "/eo-stats"
