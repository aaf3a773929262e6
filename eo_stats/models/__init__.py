"""Networks, training, tiled inference and the MLflow registry."""
