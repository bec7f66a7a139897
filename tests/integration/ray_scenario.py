"""Run by test_services.py, inside a network namespace that has only loopback."""

import os
import tempfile
from pathlib import Path

import psutil

from tests.helpers import (
    SMALL,
    Server,
    add_gated_agent,
    finish_command,
    get_digests,
    kill_process_tree,
    list_running_runs,
    read_comparison,
    run_command,
    start_command,
    wait_until,
)

SWEEP = f"run -m agent=gated agent.number=1,2,3,4,5 {SMALL}"


def run_scenario(directory, uri, cluster):
    nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
    cluster.wait_for_nodes()
    add_gated_agent(directory)
    ray = f"tracking.uri={uri} hydra/launcher=ray hydra.launcher.ray.init.address={cluster.address}"
    process = start_command(f"{SWEEP} {ray} ++hydra.launcher.ray.remote.max_retries=0", directory)
    wait_until((directory / "waiting").exists, "the blocked job")
    wait_until(
        lambda: len(get_digests(uri)) == 4 and list_running_runs(uri), "the other node's jobs"
    )
    worker = psutil.Process(int((directory / "waiting").read_text()))
    ancestors = {parent.pid for parent in worker.parents()}
    (node,) = [n for n in nodes if n.all_processes["raylet"][0].process.pid in ancestors]
    cluster.remove_node(node, allow_graceful=False)
    kill_process_tree(worker.pid)
    assert "Left out: number=2" in finish_command(process, 1)
    (directory / "open").touch()
    assert "Jobs run: 1" in run_command(f"resume {ray}", directory)
    run_command(SWEEP, directory)
    assert get_digests(uri) == get_digests(directory) and len(get_digests(uri)) == 5
    assert read_comparison(uri).equals(read_comparison(directory))


if __name__ == "__main__":
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    assert Path.home().joinpath("ray_bootstrap_config.yaml").exists()
    from ray.cluster_utils import Cluster

    driver = Path("driver").resolve()
    driver.mkdir()
    with Server(Path.cwd()) as server, tempfile.TemporaryDirectory() as logs:
        os.environ["RAY_TMPDIR"] = logs  # short, as it holds sockets
        head = {"num_cpus": 0, "include_dashboard": False}
        ray_cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            run_scenario(driver, server.uri, ray_cluster)
        finally:
            ray_cluster.shutdown()
