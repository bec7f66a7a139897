"""`testbed export`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "write whole sweeps to an archive"
EXAMPLE = "testbed export 3f9a --out baseline.zip"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a run stands for its sweep")
    parser.add_argument("-o", "--out", required=True, metavar="FILE.zip", help="a new file")


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.execution.transfer import export_archive

    request = shared.build_request(arguments)
    runs = export_archive(arguments.ids, arguments.out, request, executor).runs
    sweep_count = sum(run.tags["kind"] == "summary" for run in runs)
    print(f"Exported sweeps: {sweep_count}, runs: {len(runs) - sweep_count}, to {arguments.out}.")
    return 0
