"""This package beside its baselines: `python -m tests.benchmarks [WORD ...]`.

Words select the rows whose name holds one of them. See docs/speed.md.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measurement import Command, alternate_commands, measure_command
from tests.benchmarks.rows import ROWS, StepRow
from tests.helpers import ROOT, Server
from tests.postgres import find_pg_ctl, serve_postgres

_PEER_WORDS = "jax", "mabwiser"  # a baseline with one of these needs the Python of --peers


def create_script_command(line, options, directory):
    script, *arguments = line.split()
    needs_peers = any(word in line for word in _PEER_WORDS)
    command = [options.peers if needs_peers else sys.executable, Path(__file__).with_name(script)]
    label = arguments[0] if "peers" in script else script.removesuffix(".py")
    return Command(label, [*command, *arguments], directory, {"PYTHONPATH": str(ROOT)})


def measure_steps(row, options, stack):
    """Return the ratio, and a description of each side."""
    lines = [f"peers.py testbed {row.overrides}", *row.baselines]
    commands = [create_script_command(line, options, ROOT) for line in lines]
    nanoseconds = [
        statistics.median(float(result.output[0].split()[0]) for result in results) * 1e9
        for results in alternate_commands(commands, options.rounds)
    ]
    details = [f"{c.label} {value:,.1f} ns" for c, value in zip(commands, nanoseconds, strict=True)]
    return min(nanoseconds[1:]) / nanoseconds[0], details, True


def measure_commands(row, options, stack):
    def create_directory():
        return stack.enter_context(tempfile.TemporaryDirectory())

    arguments = row.arguments
    if "{server}" in arguments:
        backend = stack.enter_context(serve_postgres(find_pg_ctl()))
        server = stack.enter_context(Server(create_directory(), backend, ["--workers=2"]))
        arguments = arguments.format(server=server.uri)
    pythons = {"testbed": sys.executable}
    if options.release and not row.baseline:
        pythons["release"] = options.release
    commands = []
    for label, python in pythons.items():
        is_current, prefix = label == "testbed", [python, "-m", "pipeline"]
        environment = {"PYTHONPATH": str(ROOT)} if is_current else {}
        setup = Command(label, [*prefix, *row.setup.split()], create_directory(), environment)
        measure_command(setup)
        no_cache = ["cache=false"] if is_current and arguments.startswith("run") else []
        commands.append(setup._replace(arguments=[*prefix, *arguments.split(), *no_cache]))
    if row.baseline:
        commands.append(create_script_command(row.baseline, options, create_directory()))
        if row.baseline.startswith("script.py"):  # it needs an existing store too
            measure_command(commands[-1]._replace(arguments=commands[-1].arguments[:2]))
    results = alternate_commands(commands, options.rounds)
    seconds = [statistics.median(result.seconds for result in own) for own in results]
    megabytes = [max(result.megabytes for result in own) for own in results]
    details = [
        f"{command.label} {own_seconds:.2f} s, {own_megabytes:.0f} MB"
        for command, own_seconds, own_megabytes in zip(commands, seconds, megabytes, strict=True)
    ]
    fits = row.max_megabytes is None or megabytes[0] < row.max_megabytes
    return seconds[1] / seconds[0] if len(seconds) > 1 else None, details, fits


def print_row(row, ratio, details, fits):
    target = f"{row.target:.4g}x" if row.target else ""
    if getattr(row, "max_megabytes", None):
        target = f"{row.max_megabytes:.0f} MB"
    is_met = fits and (ratio is None or ratio >= (row.target or 0))
    status = "" if not target or (row.target and ratio is None) else "met" if is_met else "MISSED"
    shown = f"{ratio:,.2f}x" if ratio else ""
    print(f"{row.name:34}{shown:>11}{target:>9} {status:7}{' | '.join(details)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the peer libraries")
    parser.add_argument("--release", help="a Python with rl-testbed 0.1.0, for the command rows")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{'work':34}{'ratio':>11}{'target':>9}")
    for row in ROWS:
        if any(word in row.name for word in options.words or [""]):
            with contextlib.ExitStack() as stack:
                measure_row = measure_steps if isinstance(row, StepRow) else measure_commands
                print_row(row, *measure_row(row, options, stack))


if __name__ == "__main__":
    main()
