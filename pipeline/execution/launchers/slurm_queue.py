"""Slurm's commands on the jobs that share one name.

Submitit reads a job's state from `sacct`, and waits forever on a cluster without accounting.
"""

import os
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

from pipeline.core.errors import RunError
from pipeline.execution.monitor import ProgressMonitor

_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 1, 30  # Slurm lists an ended job for 300 s by default
_FINAL_STATES = frozenset(
    """BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED
    REVOKED TIMEOUT""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class SlurmQueue:
    job_name: str
    monitor: ProgressMonitor

    def wait_for_jobs(self) -> dict[str, str]:
        """Return the final states by job id, once no job is pending or running.

        Slurm keeps no record of an array's job that was cancelled while it was pending.
        """
        states: dict[str, str] = {}
        start_time, previous_message = time.monotonic(), ""
        while True:
            try:
                rows = self.list_jobs()
            except RunError as error:  # the jobs outlive a restart of the controller
                message = f"{error} Trying again."
            else:
                states |= {job_id: state for job_id, state, _ in rows if state in _FINAL_STATES}
                counts = Counter(
                    f"pending ({reason})" if state == "PENDING" else state.lower()
                    for _, state, reason in rows
                    if state not in _FINAL_STATES
                )
                if not counts:
                    return states
                parts = [f"{count:,} {label}" for label, count in sorted(counts.items())]
                message = f"Slurm jobs named {self.job_name}: {', '.join(parts)}"
            if message != previous_message:
                self.monitor.report_message(previous_message := message)
            elapsed_seconds = time.monotonic() - start_time
            time.sleep(min(max(elapsed_seconds / 20, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS))

    def list_jobs(self) -> list[tuple[str, str, str]]:
        """Return the id, state and pending reason of each job that the controller still lists."""
        options = "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r"
        output = _execute_command("squeue", f"--name={self.job_name}", *options)
        return re.findall(r"^(\w+)\|(\w+)\|(.*)$", output, re.MULTILINE)

    def cancel_jobs(self) -> None:
        _execute_command("scancel", f"--name={self.job_name}")


def read_max_array_size() -> int:
    """Return the number of jobs that one `sbatch` may submit."""
    config = _execute_command("scontrol", "show", "config")
    limits = re.findall(r"\b(?:MaxArraySize|max_array_tasks) *= *(\d+)", config)
    return max(1, min(map(int, limits), default=1))


def _execute_command(*command: str) -> str:
    # A user's default filters would hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        raise RunError(f"Slurm's command {command[0]} is not on the PATH.") from None
    if result.returncode:
        raise RunError(f"{command[0]} failed: {' '.join(result.stderr.split()).rstrip('.')}.")
    return result.stdout
