"""`testbed resume`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "run the unfinished jobs of an interrupted sweep"
EXAMPLE = "testbed resume hydra/launcher=joblib"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="default: the latest sweep")
    shared.add_trust(parser)
    shared.add_workers(parser)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.execution.background import preload_renderers

    preload_renderers(executor)  # before the slow imports below
    from pipeline.cli.progress import show_progress
    from pipeline.cli.terminal import print_outcome
    from pipeline.execution.sweep.resume import resume_sweep

    request = shared.build_request(arguments)
    with show_progress() as monitor:
        outcome, delivered_count = resume_sweep(arguments.id, request, executor, monitor)
    print(f"Jobs run: {outcome.launched_count}. Kept results delivered: {delivered_count}.")
    print_outcome(outcome)
    return int(outcome.unfinished_count > 0)
