"""`testbed delete`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "mark sweeps or runs as deleted"
EXAMPLE = "testbed delete 3f9a"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a sweep includes its runs")


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.tracking.editing import delete_runs

    store_executor = shared.build_request(arguments).open_store(executor)
    runs = store_executor.execute_query(delete_runs, arguments.ids)
    sweep_ids = [run.tags["sweep"] for run in runs if run.tags["kind"] == "summary"]
    run_ids = [run.id[:12] for run in runs if run.tags["sweep"] not in sweep_ids]
    print(
        f"Deleted sweeps: {len(sweep_ids)}, runs: {len(runs) - len(sweep_ids)}."
        f" To undo it: testbed restore {' '.join([*sweep_ids, *run_ids])}"
    )
    return 0
