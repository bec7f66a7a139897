"""`testbed import`."""

import argparse
import os
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "add an archive's sweeps, or results from elsewhere, to the store"
EXAMPLE = "testbed import logs/*.monitor.csv env=cartpole steps=100000 label=SB3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed import PATH [PATH ...] [KEY=VALUE ...] [options]"
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a .zip archive, a Stable-Baselines3 monitor.csv file or a directory of them, or a"
        " CSV file with the columns replicate, step and value; columns.step=NAME and the like"
        " name other columns",
    )
    shared.add_config_directory(parser)


def _is_existing_path(word: str) -> bool:
    return os.path.exists(os.path.expanduser(word))  # noqa: PTH110, PTH111 (these never raise)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.core.errors import InputError

    # A path such as lr=0.1/monitor.csv looks like an override.
    paths = [*arguments.paths, *filter(_is_existing_path, arguments.overrides)]
    arguments.overrides = [word for word in arguments.overrides if word not in paths]
    request = shared.build_request(arguments)
    archive_count = sum(path.lower().endswith(".zip") for path in paths)
    if not paths or 0 < archive_count < len(paths):
        raise InputError("Give the paths of either .zip archives or CSV files.")
    if archive_count:
        from pipeline.execution.transfer import import_archives

        for sweep in import_archives(paths, request, executor):
            title = f"sweep {sweep.id}" + (f" {sweep.name!r}" if sweep.name else "")
            print(f"Imported {title}." if sweep.added_count else f"The store already has {title}.")
        return 0
    from pipeline.cli.terminal import print_outcome
    from pipeline.execution.external.logs import list_files
    from pipeline.execution.external.sweep import import_results

    files = {str(path): path for path in list_files(paths)}
    sweep_id, outcome = import_results(files, request, executor)
    if outcome:
        print_outcome(outcome)
    else:
        print(f"The store already has these results, as sweep {sweep_id}.")
    return 0
