"""Sweep ids. Apart from jobs.py, which imports Pydantic, for the start-up path."""

import uuid


def create_sweep_id() -> str:
    return uuid.uuid4().hex[:12]
