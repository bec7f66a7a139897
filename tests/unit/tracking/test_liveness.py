import os
import subprocess
import sys

import psutil
import pytest

from pipeline.tracking.runs import liveness


def create_tags(identity=None, heartbeat="0"):
    pid, own_identity, machine_id = liveness.format_process_tag().split(" ", 2)
    return {"process": f"{pid} {identity or own_identity} {machine_id}", "heartbeat": heartbeat}


@pytest.mark.parametrize("is_windows", [False, True])
@pytest.mark.parametrize("correction_seconds", [-3600, 5, 86400])
def test_a_clock_correction_is_no_death(monkeypatch, is_windows, correction_seconds):
    """On Windows and macOS, it moves the boot time and leaves a process's creation time."""
    monkeypatch.setattr(liveness, "psutil", patched := type(psutil)("psutil"))
    vars(patched).update(vars(psutil), WINDOWS=is_windows)
    tags = create_tags()
    patched.boot_time = lambda: psutil.boot_time() + correction_seconds
    assert liveness.is_alive(tags)


def test_another_process_is_alive_until_it_ends():
    script = (
        "from pipeline.tracking.runs import liveness; print(liveness.format_process_tag()); input()"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", script], env=environment, **pipes) as process:
        tags = {"process": process.stdout.readline().strip()}
        tags["heartbeat"] = liveness.format_heartbeat()
        assert liveness.is_alive(tags)
        process.communicate("\n")
    assert not liveness.is_alive(tags)


def test_a_later_process_with_the_same_id_is_another():
    assert not liveness.is_alive(create_tags("#1", liveness.format_heartbeat()))


def test_a_tag_of_formats_1_and_2_is_read():
    seconds_since_boot = round(psutil.Process().create_time() - psutil.boot_time())
    assert liveness.is_alive(create_tags(str(seconds_since_boot)))
    corrected = str(seconds_since_boot + 60)
    assert liveness.is_alive(create_tags(corrected, liveness.format_heartbeat()))
    assert not liveness.is_alive(create_tags(corrected))
