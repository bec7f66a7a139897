"""Names of runs and studies."""
