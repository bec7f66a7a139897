"""Refuses a job whose arrays cannot fit in this machine's memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.errors import InputError


@cache
def get_memory_limit() -> int:
    """The bytes of physical memory, or the container's limit if that is lower."""
    limit = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):  # the file holds "max" if there is no limit
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_memory(config: RunConfig, peak_bytes: int) -> None:
    if peak_bytes > get_memory_limit():
        sizes = [f"replicates={config.replicates}", f"{config.budget.unit}={config.budget.count}"]
        sizes += [f"evaluation.points={config.evaluation_points}"] * (config.evaluation_points > 1)
        raise InputError(
            f"agent={config.agent.name} on env={config.env.name} with {' '.join(sizes)} needs about"
            f" {peak_bytes / 1e9:,.1f} GB of memory, and this machine has"
            f" {get_memory_limit() / 1e9:,.1f} GB. Lower one of these, workers, or the size of the"
            " environment or agent."
        )
