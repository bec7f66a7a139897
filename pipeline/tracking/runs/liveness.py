"""Determines whether the process of a RUNNING run still exists."""

import socket
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

HEARTBEAT_SECONDS = 60
HEARTBEAT_TIMEOUT_SECONDS = 15 * HEARTBEAT_SECONDS
_IDENTITY_PREFIX = "#"  # formats 1 and 2 hold the start in seconds since boot instead


def _get_machine_id() -> str:
    """Process ids are comparable wherever this is equal. Containers may share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else ''}"


def _identify_process(process: psutil.Process) -> str:
    """Return what tells a process from a later one with its id, whatever happens to the clock."""
    # Windows records the creation time once. Elsewhere psutil adjusts it to the current clock,
    # and exposes the recorded value only through the hash.
    return f"{_IDENTITY_PREFIX}{process.create_time() if psutil.WINDOWS else hash(process)}"


def format_process_tag() -> str:
    process = psutil.Process()
    return f"{process.pid} {_identify_process(process)} {_get_machine_id()}"


def describe_process(tags: Mapping[str, str]) -> str:
    pid, _, machine_id = tags["process"].split(" ", 2)
    return f"process {pid} on {machine_id.rpartition('/')[0]}"


def format_heartbeat() -> str:
    return str(int(time.time()))


def is_alive(tags: Mapping[str, str]) -> bool:
    """Exact on this machine. A process elsewhere counts as alive until its heartbeat times out."""
    if "process" not in tags:
        return False
    pid, identity, machine_id = tags["process"].split(" ", 2)
    if machine_id != _get_machine_id():
        return _has_recent_heartbeat(tags)
    try:
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        if identity.startswith(_IDENTITY_PREFIX):
            return identity == _identify_process(process)
        # On Windows and macOS, a clock correction changes this difference.
        seconds_since_boot = process.create_time() - psutil.boot_time()
        return abs(seconds_since_boot - float(identity)) < 3 or _has_recent_heartbeat(tags)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:  # another user's process has the id
        return _has_recent_heartbeat(tags)


def _has_recent_heartbeat(tags: Mapping[str, str]) -> bool:
    return time.time() - int(tags.get("heartbeat", 0)) < HEARTBEAT_TIMEOUT_SECONDS
