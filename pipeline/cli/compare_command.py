"""`testbed compare`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared

SUMMARY = "compare stored runs, without simulating"
EXAMPLE = '''testbed compare --filter "params.agent = 'ucb'"'''


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed compare [ID ...] [report.KEY=VALUE ...] [options]"
    add = parser.add_argument
    add("ids", nargs="*", metavar="ID", help="default: the latest sweep")
    add("--filter", metavar="F", help="an MLflow search filter")
    add(
        "--window",
        type=shared.create_integer_type(1, 10**12),
        metavar="N",
        help="of the moving average (default: the runs' own)",
    )
    add("--out", metavar="DIR", help="default: a new directory in outputs/")
    add("--metric", help="the scalar to rank by (default: the runs' objective)")
    add("--statistic", choices=["mean", "iqm"], default="mean", help="iqm: interquartile mean")
    add(
        "--format",
        action="append",
        choices=["png", "svg", "pdf"],
        help="of the figures; may be repeated. The same as report.formats=[...]",
    )
    add(
        "--pool-versions",
        action="store_true",
        help="pool and rank runs although their code or data differ",
    )
    shared.add_confirm(parser)
    shared.add_trust(parser)
    shared.add_workers(parser)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.analysis.results import ComparisonOptions
    from pipeline.execution.background import preload_renderers

    preload_renderers(executor)  # before the slow imports below
    from pipeline.cli.progress import show_progress
    from pipeline.cli.terminal import print_outcome
    from pipeline.execution.comparison.compare import compare_stored_runs

    options = ComparisonOptions(
        arguments.window, arguments.statistic, arguments.metric, arguments.pool_versions
    )
    if arguments.format:
        arguments.overrides.append(f"report.formats=[{','.join(dict.fromkeys(arguments.format))}]")
    request = shared.build_request(arguments)
    with show_progress() as monitor:
        outcome = compare_stored_runs(
            arguments.ids, arguments.filter, options, arguments.out, request, executor, monitor
        )
    print_outcome(outcome)
    return 0
