"""The commands that inspect configs and plug-ins."""

import argparse
import shutil
from concurrent.futures import Executor

from pipeline.cli.arguments import add_config_directory, build_request, define_command
from pipeline.config.targets import describe_exception
from pipeline.core.errors import RunError, TestbedError


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed check [KEY=VALUE ...] [options]"
    add_config_directory(parser)


@define_command(
    "test your own agent or environment for conformance",
    "testbed check agent=my_agent env=taxi",
    _add_check_arguments,
)
def execute_check(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.config.schema.run_config import RunConfig
    from pipeline.execution.conformance import check_conformance, plan_checks

    has_failure = False
    for job in plan_checks(build_request(arguments)):
        print(job.name)
        try:
            for passed, description in check_conformance(RunConfig.from_dict(job.config)):
                print(f"  {'ok' if passed else 'FAILED':6} {description}", flush=True)
                has_failure |= not passed
        except TestbedError:
            raise
        except Exception as error:
            raise RunError(describe_exception(error)) from error
    return int(has_failure)


def _add_describe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed describe [GROUP[=NAME] ...] [options]"
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help="env, agent, features or experiment"
    )
    add_config_directory(parser)


@define_command(
    "list the environments, agents, features and presets, or the options of one",
    "testbed describe env=frozenlake agent=sarsa",
    _add_describe_arguments,
    uses_store=False,
)
def execute_describe(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.config.hydra.describing import describe_config

    request = build_request(arguments)
    description = describe_config([*arguments.groups, *request.overrides], request.config_dirs)
    print(description.format_text(min(shutil.get_terminal_size((100, 24)).columns, 120)))
    return 0


def _add_completion_arguments(parser: argparse.ArgumentParser) -> None:
    shells = "bash", "zsh", "fish", "powershell"
    parser.add_argument("shell", nargs="?", default="bash", choices=shells, help="default: bash")


@define_command(
    "print the script that makes Tab complete commands, groups and options",
    'eval "$(testbed completion bash)"',
    _add_completion_arguments,
    uses_store=False,
)
def execute_completion(arguments: argparse.Namespace, executor: Executor) -> int:
    from argcomplete.shell_integration import shellcode

    build_request(arguments).reject_overrides()
    print(shellcode(["testbed"], shell=arguments.shell))
    return 0
