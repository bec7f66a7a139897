"""Submits jobs as Hydra's Slurm launcher does, but returns before they end.

The launcher's own `launch` blocks, hides the jobs' ids, and raises at the first lost job.
Submitit is an extra, so it is imported on use.
"""

import contextlib
import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, env_override, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from pipeline.config.hydra.variables import convert_to_dict
from pipeline.config.schema.jobs import Job
from pipeline.config.targets import describe_exception
from pipeline.core.errors import InputError, RunError

if TYPE_CHECKING:
    import submitit

_DEFAULT_SIGNAL_DELAY_SECONDS = 120
# sbatch options that would hide the jobs from the queries that follow them.
_REMEDY_BY_SBATCH_OPTION = {
    "array": "hydra.launcher.array_parallelism",
    "clusters": "the environment variable SLURM_CLUSTERS",
    "job-name": "hydra.launcher.name",
}


@dataclass(frozen=True)
class SubmittedJob[T]:
    job: Job
    handle: submitit.Job[JobReturn]

    @property
    def id(self) -> str:
        return self.handle.job_id

    @property
    def log_path(self) -> Path:
        paths = self.handle.paths
        return paths.stderr if paths.stderr.exists() else paths.stdout

    def has_reply(self) -> bool:
        return self.handle.paths.result_pickle.exists()

    def read_reply(self) -> T:
        """Return what the task returned. Raise RunError with the cause if it did not return."""
        if self.has_reply() and not self.handle.exception():
            try:
                with contextlib.redirect_stderr(io.StringIO()):  # Hydra would print a heading
                    reply: T = self.handle.result().return_value
            except Exception as error:
                raise RunError(describe_exception(error)) from None
            return reply
        log = self.log_path.read_text("utf-8", "replace") if self.log_path.exists() else ""
        lines = [line for line in log.splitlines() if line.strip() and not line.startswith("srun:")]
        raise RunError(f"Its last output: {lines[-1]}" if lines else "")


@dataclass(frozen=True)
class SlurmTask:
    """Runs a job on a node through `run_job`, as every launcher plug-in does."""

    context: HydraContext
    function: TaskFunction
    config: DictConfig
    singleton_state: object

    def __call__(self, job: Job) -> JobReturn:
        import submitit

        Singleton.set_state(self.singleton_state)
        setup_globals()
        config = self.context.config_loader.load_sweep_config(self.config, [json.dumps(vars(job))])
        with open_dict(config.hydra.job):
            config.hydra.job.id, config.hydra.job.num = submitit.JobEnvironment().job_id, job.index
        return run_job(self.function, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context)

    def checkpoint(self, job: Job) -> object:
        """Submitit calls this to requeue a job that is preempted or reaches its time limit."""
        import submitit

        return submitit.helpers.DelayedSubmission(self, job)


def check_slurm_options(options: DictConfig) -> None:
    for key in options.additional_parameters:
        if remedy := _REMEDY_BY_SBATCH_OPTION.get(key.replace("_", "-")):
            raise InputError(
                f"hydra.launcher.additional_parameters.{key} is not supported: set {remedy}."
            )


def submit_slurm_array[T](
    task: SlurmTask, jobs: Sequence[Job], job_name: str
) -> list[SubmittedJob[T]]:
    """Submit `jobs` with the settings of Hydra's SlurmLauncher in `task.config`."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    common_keys = {field.name for field in fields(BaseQueueConf)}
    options = convert_to_dict(task.config.hydra.launcher, resolve=True)
    del options["_target_"]
    parameters = {k if k in common_keys else f"slurm_{k}": v for k, v in options.items()}
    directory = parameters.pop("submitit_folder")
    settings = {key: parameters.pop(key) for key in ("slurm_max_num_timeout", "slurm_python")}
    has_default_delay = parameters["slurm_signal_delay_s"] == _DEFAULT_SIGNAL_DELAY_SECONDS
    if has_default_delay and not settings["slurm_max_num_timeout"]:
        # No job is requeued, so this signal would only end it two minutes before its time limit.
        parameters["slurm_signal_delay_s"] = 0
    sweep_settings = task.config.hydra.sweep
    Path(sweep_settings.dir).mkdir(parents=True, exist_ok=True)
    if "mode" in sweep_settings:
        Path(sweep_settings.dir).chmod(int(str(sweep_settings.mode), 8))
    try:
        executor = submitit.AutoExecutor(directory, "slurm", **settings)
        executor.update_parameters(**parameters | {"name": job_name})
        # The variable overrides the script's option. Submitit would print sbatch's error as well.
        with env_override({"SBATCH_JOB_NAME": job_name}), contextlib.redirect_stderr(io.StringIO()):
            handles = executor.map_array(task, jobs)
    except RuntimeError as error:
        raise RunError(f"Slurm did not accept the jobs: {error}") from None
    return [SubmittedJob(job, handle.task(0)) for job, handle in zip(jobs, handles, strict=True)]


def describe_time_limit(timeout_minutes: int) -> str:
    return f"The job reached its time limit: raise hydra.launcher.timeout_min={timeout_minutes}."


def add_signal_handlers[T](task: Callable[[Job], T], options: DictConfig) -> Callable[[Job], T]:
    """Return a task that names the time limit when Submitit stops it, and ends when cancelled."""
    return partial(_execute_task, task, options.timeout_min, options.get("max_num_timeout"))


def _execute_task[T](
    task: Callable[[Job], T], timeout_minutes: int, max_requeue_count: int | None, job: Job
) -> T:
    """`max_requeue_count` is None for the local launcher, which would start a job four times."""
    from submitit.core.utils import UncompletedJobError

    if sys.platform != "win32":
        requeue_job = signal.getsignal(signal.SIGUSR2)

        def handle_warning(signal_number: int, frame: FrameType | None) -> None:
            with contextlib.suppress(UncompletedJobError):  # no requeue is left
                if max_requeue_count is not None and callable(requeue_job):
                    requeue_job(signal_number, frame)
                    return
            raise RunError(describe_time_limit(timeout_minutes))

        signal.signal(signal.SIGUSR2, handle_warning)
    if not max_requeue_count:  # Submitit ignores SIGTERM, in order to requeue a preempted job
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return task(job)
