"""Sweep ids. Apart from `core.jobs`, which imports Pydantic, for the start-up path."""

import uuid


def create_sweep_id() -> str:
    return uuid.uuid4().hex[:12]
