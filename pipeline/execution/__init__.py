"""Executes sweeps and jobs: launchers, rerun, resume, tuning and the result cache."""
