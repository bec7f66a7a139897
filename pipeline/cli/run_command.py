"""`testbed run`."""

import argparse
import textwrap
from concurrent.futures import Executor

from pipeline.cli import arguments as shared
from pipeline.config.targets import CONF

SUMMARY = "run a config, a sweep or a preset"
EXAMPLE = "testbed run experiment=ten_armed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed run [KEY=VALUE ...] [options]"
    parser.epilog = f"{shared.EXAMPLES}\n{_format_choices()}"
    shared.add_config_directory(parser)
    shared.add_confirm(parser)
    add = parser.add_argument
    add("-m", "--multirun", action="store_true", help="sweep over values such as a=1,2")
    add("--overrides", metavar="TEXT", help="more arguments, as one string")
    add("-cn", "--config-name", default="config", metavar="NAME", help="the primary config")
    add("-cp", "--config-path", dest="config_dir", help=argparse.SUPPRESS)
    add("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="show the config instead")
    add("-p", "--package", help="with --cfg: show only this part")
    add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    add("-i", "--info", nargs="?", const="all", help="show Hydra's own state instead")
    add("--hydra-help", action="store_true", help="show Hydra's help")


def _format_choices() -> str:
    lines = [
        f"{group.name}= {', '.join(sorted(path.stem for path in group.glob('*.yaml')))}"
        for group in sorted(CONF.iterdir())
        if group.is_dir()
    ]
    return "\n".join(textwrap.fill(line, 88, subsequent_indent="    ") for line in lines)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    if arguments.cfg or arguments.info or arguments.hydra_help:
        return _print_hydra_output(arguments)
    from pipeline.execution.background import preload_renderers

    preload_renderers(executor)  # before the slow imports below
    from pipeline.cli.progress import show_progress
    from pipeline.execution.sweep.start import start_sweep

    with show_progress() as monitor:
        outcome = start_sweep(shared.build_request(arguments), executor, monitor)
    from pipeline.cli.terminal import print_outcome

    print_outcome(outcome)
    return int(outcome.unfinished_count > 0)


def _print_hydra_output(arguments: argparse.Namespace) -> int:
    from pipeline.config.hydra.inspection import inspect_config
    from pipeline.inputs.secrets.redaction import redact_secrets, redact_uri

    request = shared.build_request(arguments)
    words = [*request.overrides]
    words += [f"tracking.uri='{redact_uri(request.uri)}'"] if request.uri else []
    values = {name: vars(arguments)[name] for name in ("cfg", "package", "info")}
    words += [f"--{name}={value}" for name, value in values.items() if value]
    words += ["--resolve"] * arguments.resolve + ["--hydra-help"] * arguments.hydra_help
    print(redact_secrets(inspect_config(words, request.config_dirs, request.config_name)), end="")
    return 0
