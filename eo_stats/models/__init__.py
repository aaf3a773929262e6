"""The address that every model registered in MLflow names as its loader."""
