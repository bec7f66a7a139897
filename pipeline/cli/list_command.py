"""`testbed list`."""

import argparse
import json
import re
from collections.abc import Iterator
from concurrent.futures import Executor
from datetime import datetime
from typing import Any

from pipeline.cli import arguments as shared

SUMMARY = "recent sweeps and their runs"
EXAMPLE = "testbed list --tag paper=icml --json"
_RUN_LIMIT, _MAX_NOTE_LENGTH = 20, 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", metavar="ID", help="show all the runs of these sweeps")
    limit_type = shared.create_integer_type(1, 10**6)
    add("-n", "--limit", type=limit_type, default=10, help="sweeps to show (10)")
    add("--name", metavar="TEXT", help="only sweeps whose name contains this")
    add("--note", metavar="TEXT", help="only sweeps whose note contains this")
    add("--tag", action="append", default=[], metavar="KEY[=VALUE]", help="may be repeated")
    add("--label", help="only runs with exactly this label")
    add("--experiment", metavar="NAME", help="only sweeps of this MLflow experiment")
    add("--json", action="store_true", help="print a JSON array, with all runs of each sweep")


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.tracking.executor import StoreExecutor
    from pipeline.tracking.listing import SweepFilter, list_sweeps

    request = shared.build_request(arguments)
    request.reject_overrides()
    parts = (text.partition("=") for text in arguments.tag)
    tags = {key: value if equals else None for key, equals, value in parts}
    conditions = SweepFilter(
        arguments.name, arguments.note, tags, arguments.label, arguments.experiment
    )
    address = request.resolve_address()
    is_complete, sweeps = arguments.ids or arguments.json, []
    if not address.database_path or address.database_path.exists():
        run_limit = None if is_complete else _RUN_LIMIT
        sweeps = StoreExecutor(address, executor).execute_query(
            list_sweeps, arguments.ids, conditions, arguments.limit, run_limit
        )
    if arguments.json:
        print(json.dumps(sweeps, indent=1))
        return 0
    if not sweeps and conditions != SweepFilter():
        print("No sweep matches.")
    elif not sweeps:
        print(f"{address.display_uri} holds no sweep yet: start one with `testbed run`.")
    for sweep in sweeps:
        for line in _format_sweep(sweep, bool(arguments.ids)):
            # Stored text may hold line breaks and terminal escape sequences.
            print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line).rstrip())
        if len(sweep["runs"]) < sweep["job_count"] and not arguments.label:
            hint = "" if is_complete else f": `testbed list {sweep['id']}` shows all that started"
            print(f"  {len(sweep['runs'])} of {sweep['job_count']} jobs{hint}.")
    return 0


def _format_sweep(sweep: dict[str, Any], has_full_note: bool) -> Iterator[str]:
    from pipeline.reporting.text.formatting import format_number

    start_time = f"{datetime.fromisoformat(sweep['started']).astimezone():%Y-%m-%d %H:%M}"
    fields = sweep["name"], start_time, sweep["experiment"], sweep["status"], sweep["command"]
    yield "  ".join([f"sweep {sweep['id']}", *filter(None, fields)])
    if note := sweep["note"]:
        is_shortened = not has_full_note and len(note) > _MAX_NOTE_LENGTH
        yield f"  note: {note[:_MAX_NOTE_LENGTH]}..." if is_shortened else f"  note: {note}"
    if tags := sorted(sweep["tags"].items()):
        yield "  tags: " + ", ".join(f"{key}={value}" if value else key for key, value in tags)
    names = [
        run["name"] if run["label"] in (None, run["name"]) else f"{run['label']} ({run['name']})"
        for run in sweep["runs"]
    ]
    width = max(map(len, names), default=0)
    for run, name in zip(sweep["runs"], names, strict=True):
        result = (run["error"] or "").partition("\n")[0]
        if run["value"] is not None:
            result = f"{run['objective']} {format_number(run['value'])}"
        yield f"  {run['id'][:12]}  {run['status']:8}  {name:{width}}  {result}"
