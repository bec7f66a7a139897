"""A private Slurm cluster of one node, for a process in its own namespaces (see ISOLATION)."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.helpers import wait_until

# Only loopback is up. The process namespace ends every daemon and job with the command.
# Slurm resolves addresses with AI_ADDRCONFIG, which needs one other than 127.0.0.1.
ISOLATION = [
    *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && "$@"', "sh"),
]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
PlugStackConfig={directory}/plugstack.conf
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize={max_array_size}
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=localhost Default=YES
"""


def run_slurm_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def list_job_states(*options):
    """Return the state of each job, by default of those that have not ended, by id."""
    output = run_slurm_command("squeue", "--array", "--noheader", "--format=%i %T", *options)
    return dict(line.split() for line in output.splitlines())


def set_partition_state(state):
    """A partition that is DOWN accepts jobs, and starts none."""
    run_slurm_command("scontrol", "update", "PartitionName=main", f"State={state}")


@contextlib.contextmanager
def serve_slurm(max_array_size):
    """Run one job at a time, with no accounting database. Sets SLURM_CONF."""
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory = Path(name)

        def start_daemon(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=directory))
            stack.callback(process.kill)

        directory.chmod(0o755)  # munged requires it of its socket's directory
        (directory / "munge.key").touch(0o600)
        (directory / "munge.key").write_bytes(secrets.token_bytes(128))
        config = CONFIG.format(directory=directory, max_array_size=max_array_size)
        (directory / "slurm.conf").write_text(config)
        os.environ["SLURM_CONF"] = str(directory / "slurm.conf")
        files = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start_daemon("munged", "--foreground", f"--socket={directory}/munge.socket", *files)
        wait_until((directory / "munge.socket").exists, "munged", 30)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: "idle" in run_slurm_command("sinfo", "--format=%T").split(), "the node")
        yield
