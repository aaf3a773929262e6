"""The statisticians' web pages, served inside Airflow."""
