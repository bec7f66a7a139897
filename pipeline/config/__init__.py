"""A run's settings as checked, plain data. Nothing here knows of Hydra or MLflow."""
