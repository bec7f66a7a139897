"""How a command is defined, and the arguments that several commands share."""

import argparse
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

from pipeline.execution.request import Request, create_request

EXAMPLES = """\
examples:
  testbed run experiment=ten_armed               a preset, which defines its own sweep
  testbed run env=frozenlake agent=sarsa         one run
  testbed run -m agent.epsilon=0,0.01,0.1        a sweep, and a verdict on it
  testbed run env=frozenlake --cfg job           show every option, and run nothing
  testbed compare --window 10                    the latest sweep, with another window
  testbed rerun 3f9a                             verify that a run or sweep repeats
"""
_REQUEST_FIELDS = "config_dir", "config_name", "multirun", "confirm", "trust", "workers"


type ArgumentAdder = Callable[[argparse.ArgumentParser], None]
type Handler = Callable[[argparse.Namespace, Executor], int]


class Command(NamedTuple):
    """`execute` returns the exit status. Its executor has a worker only if `uses_store`."""

    summary: str
    example: str
    add_arguments: ArgumentAdder
    uses_store: bool
    execute: Handler


def define_command(
    summary: str, example: str, add_arguments: ArgumentAdder, uses_store: bool = True
) -> Callable[[Handler], Command]:
    """`--help` imports every command, so a handler imports anything slow in its body."""
    return partial(Command, summary, example, add_arguments, uses_store)


def create_integer_type(low: int, high: int) -> Callable[[str], int]:
    """Return an argparse type for integers from `low` to `high` inclusive, such as 1e4."""

    def parse_integer(text: str) -> int:
        try:
            if low <= float(text) <= high and float(text).is_integer():
                return int(float(text))
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from {low:,} to {high:,}")

    return parse_integer


def add_config_directory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-cd", "--config-dir", metavar="DIR", help="your own YAML files (default: ./conf)"
    )


def add_trust(parser: argparse.ArgumentParser) -> None:
    """For a command that imports the code that a stored config names."""
    add_config_directory(parser)
    parser.add_argument(
        "--trust", action="store_true", help="import any module that the stored config names"
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=create_integer_type(1, 4096), metavar="N", help="the same as workers=N"
    )


def add_confirm(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--confirm", action="store_true", help="score the best two again on fresh seeds"
    )


def build_request(arguments: argparse.Namespace) -> Request:
    """Collect the shared arguments that the command declares."""
    fields = {name: value for name, value in vars(arguments).items() if name in _REQUEST_FIELDS}
    return create_request(arguments.command_line, arguments.overrides, arguments.uri, **fields)
