"""Runs commands in turn, as fresh processes, and measures their time and memory."""

import contextlib
import os
import shlex
import subprocess
import tempfile
import threading
import time
from typing import NamedTuple

import psutil

ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
} | {"MLFLOW_DISABLE_TELEMETRY": "true"}


class Command(NamedTuple):
    label: str
    arguments: list
    directory: str
    environment: dict


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the resident memory of all its processes
    output: list[str]


def measure_command(command):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start_time, peak_bytes, has_ended = time.perf_counter(), 0, threading.Event()
        process = subprocess.Popen(
            command.arguments,
            cwd=command.directory,
            env=ENVIRONMENT | command.environment,
            stdout=output,
            stderr=errors,
        )

        def sample_memory():
            nonlocal peak_bytes
            while not has_ended.wait(0.2):  # seldom, as it takes a core from the work
                with contextlib.suppress(psutil.NoSuchProcess):
                    parent = psutil.Process(process.pid)
                    tree = [parent, *parent.children(recursive=True)]
                    peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))

        threading.Thread(target=sample_memory).start()
        status = process.wait()
        seconds = time.perf_counter() - start_time
        has_ended.set()
        output.seek(0)
        errors.seek(0)
        if status:
            command_line = shlex.join(map(str, command.arguments))
            raise subprocess.SubprocessError(f"{command_line}\n{errors.read()[-2000:]}")
        return Measurement(seconds, peak_bytes / 1e6, output.read().splitlines())


def alternate_commands(commands, round_count):
    """Return measurements [command][round]. Alternating cancels drift in the machine's speed."""
    rounds = [[measure_command(command) for command in commands] for _ in range(round_count)]
    return list(zip(*rounds, strict=True))
