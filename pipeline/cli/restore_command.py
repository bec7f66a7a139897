"""`testbed restore`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "undo the deletion of sweeps or runs"
EXAMPLE = "testbed restore 3f9a"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a sweep includes its runs")


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.tracking.editing import restore_runs

    store_executor = shared.build_request(arguments).open_store(executor)
    runs = store_executor.execute_query(restore_runs, arguments.ids)
    sweep_count = sum(run.tags["kind"] == "summary" for run in runs)
    print(f"Restored sweeps: {sweep_count}, runs: {len(runs) - sweep_count}.")
    return 0
