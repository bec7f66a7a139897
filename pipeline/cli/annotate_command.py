"""`testbed annotate`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "change a sweep's name, note and tags, or a run's label"
EXAMPLE = "testbed annotate 3f9a --name baseline --tag paper=icml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="ID")
    add("--name", help='of the sweep; "" removes it')
    add("--note", metavar="TEXT", help='of the sweep; "" removes it')
    add("--tag", action="append", default=[], metavar="KEY=VALUE", help="may be repeated")
    add("--remove-tag", action="append", default=[], metavar="KEY", help="may be repeated")
    add("--label", help='of the run; "" removes it')


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.core.errors import InputError
    from pipeline.tracking.editing import AnnotationChanges, annotate_runs

    request = shared.build_request(arguments)
    for override in request.overrides:
        key = override.partition("=")[0]
        raise InputError(f"{key} does not apply: use --name, --note, --tag or --label.")
    tags = dict(text.partition("=")[::2] for text in arguments.tag)
    tags |= dict.fromkeys(arguments.remove_tag)
    changes = AnnotationChanges(arguments.name, arguments.note, tags, arguments.label)
    store_executor = request.open_store(executor)
    print(f"Updated sweep {store_executor.execute_query(annotate_runs, arguments.id, changes)}.")
    return 0
