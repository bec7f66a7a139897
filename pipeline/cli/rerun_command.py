"""`testbed rerun`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "repeat a run or sweep from the store, and compare the numbers"
EXAMPLE = "testbed rerun 3f9a workers=1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")
    shared.add_trust(parser)
    shared.add_workers(parser)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.execution.background import preload_renderers

    preload_renderers(executor)  # before the slow imports below
    from pipeline.cli.progress import show_progress
    from pipeline.execution.sweep.rerun import rerun_sweep

    request = shared.build_request(arguments)
    with show_progress() as monitor:
        outcome, checks = rerun_sweep(arguments.id, request, executor, monitor)
    for check in checks:
        print(f"{check.name}: " + "\n    ".join(check.lines))
    identical_count = sum(check.is_identical for check in checks)
    rescored_count = sum(check.is_rescored for check in checks)
    has_differences = identical_count + rescored_count < len(checks)
    heading = "Different" if has_differences else "Rescored" if rescored_count else "Identical"
    rescored = f" {rescored_count} repeat their training, and have scores by the new step rule."
    print(
        f"{heading}: {identical_count} of {len(checks)} runs repeat to the bit, in sweep"
        f" {outcome.sweep.id}.{rescored if rescored_count else ''}"
    )
    return int(has_differences)
