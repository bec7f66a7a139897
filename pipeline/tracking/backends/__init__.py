"""The two ways to reach a store: its SQLite file, and MLflow's client."""
