"""The steps that the DAGs' tasks call."""
