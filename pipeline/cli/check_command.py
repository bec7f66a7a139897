"""`testbed check`."""

import argparse
from concurrent.futures import Executor

from pipeline.cli import arguments as shared
from pipeline.core.errors import RunError, TestbedError

SUMMARY = "test your own agent or environment for conformance"
EXAMPLE = "testbed check agent=my_agent env=taxi"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "testbed check [KEY=VALUE ...] [options]"
    shared.add_config_directory(parser)


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.config.schema.run_config import RunConfig
    from pipeline.config.targets import describe_exception
    from pipeline.execution.conformance import check_conformance, plan_checks

    has_failure = False
    for job in plan_checks(shared.build_request(arguments)):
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
