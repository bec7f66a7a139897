"""Determines whether the process of a RUNNING run still exists."""

import socket
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

HEARTBEAT_SECONDS = 60
HEARTBEAT_TIMEOUT_SECONDS = 15 * HEARTBEAT_SECONDS


def _get_machine_id() -> str:
    """Process ids are comparable wherever this is equal. Containers may share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else ''}"


def _get_process_start_time(process: psutil.Process) -> float:
    """Return seconds since boot, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time()


def format_process_tag() -> str:
    process = psutil.Process()
    return f"{process.pid} {_get_process_start_time(process):.0f} {_get_machine_id()}"


def describe_process(tags: Mapping[str, str]) -> str:
    pid, _, machine_id = tags["process"].split(" ", 2)
    return f"process {pid} on {machine_id.rpartition('/')[0]}"


def format_heartbeat() -> str:
    return str(int(time.time()))


def is_alive(tags: Mapping[str, str]) -> bool:
    """Exact on this machine. A process elsewhere counts as alive until its heartbeat times out."""
    if "process" not in tags:
        return False
    pid, start_time, machine_id = tags["process"].split(" ", 2)
    if machine_id != _get_machine_id():
        return time.time() - int(tags["heartbeat"]) < HEARTBEAT_TIMEOUT_SECONDS
    try:
        process = psutil.Process(int(pid))
        is_same_process = abs(_get_process_start_time(process) - float(start_time)) < 3
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
