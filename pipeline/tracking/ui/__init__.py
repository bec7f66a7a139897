"""What MLflow's UI shows, and its server."""
