import os
import shlex
import subprocess
import sys

from tests.helpers import run_command


def test_bash_completes_commands_flags_and_overrides(tmp_path):
    executable = tmp_path / "testbed"
    executable.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m pipeline "$@"\n')
    executable.chmod(0o755)
    script = """
        eval "$(testbed completion bash)"
        for COMP_LINE in "testbed desc" "testbed run --multi" "testbed run -m env=taxi replic"; do
            COMP_POINT=${#COMP_LINE}
            $(complete -p testbed | sed -E 's/.*-F ([^ ]+).*/\\1/') testbed
            echo ${COMPREPLY[@]}
        done"""
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["describe", "--multirun", "replicates="], result.stderr


def test_describe_runs_as_a_process_without_creating_a_store(tmp_path):
    assert "agent.c=null" in run_command("describe agent=ucb", tmp_path)
    assert not list(tmp_path.iterdir())
