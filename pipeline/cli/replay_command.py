"""`testbed replay`."""

import argparse
from concurrent.futures import Executor
from pathlib import Path

from pipeline.cli import arguments as shared

SUMMARY = "write a GIF of a learned policy playing"
EXAMPLE = "testbed replay 3f9a --out lake.gif"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, integer_type = parser.add_argument, shared.create_integer_type
    add("id", metavar="ID", help="a run, or a sweep for its best run")
    add("--out", metavar="FILE", help="default: outputs/replay-ID.gif")
    add("--episodes", type=integer_type(1, 1000), default=3, metavar="N", help="default: 3")
    add("--seed", type=integer_type(0, 2**53), default=0, metavar="N", help="default: 0")
    shared.add_trust(parser)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.execution.replay import write_replay
    from pipeline.execution.sweep.stored_configs import load_best_policy
    from pipeline.reporting.text.formatting import format_number

    request = shared.build_request(arguments)
    run, config, learned = load_best_policy(arguments.id, request, request.open_store(executor))
    path = Path(arguments.out or f"outputs/replay-{run.id[:8]}.gif").expanduser()
    returns = write_replay(config, learned, path, arguments.episodes, arguments.seed)
    print(
        f"{run.name}, replicate {learned['best_replicate']}:"
        f" returns {', '.join(map(format_number, returns))}"
    )
    print(f"Replay: {path}")
    return 0
