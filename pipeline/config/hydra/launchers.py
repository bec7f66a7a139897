"""Passes jobs that are already composed and validated through a Hydra launcher."""

import contextlib
import copy
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, env_override
from hydra.types import HydraContext
from hydra.utils import execution_whitelist, instantiate
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.config.hydra import submitit_jobs
from pipeline.config.hydra.composition import has_remote_launcher
from pipeline.config.hydra.variables import convert_to_dict
from pipeline.config.names import flatten_config
from pipeline.config.schema.jobs import Job
from pipeline.inputs.secrets.references import export_secrets

_ENV_SET_VARIABLE = "TESTBED_JOB_ENV_SET"


class HydraLauncher:
    """The launcher and callbacks that a composed config names.

    Attributes:
        class_name: Of the launcher, such as `JoblibLauncher`.
        options: The `hydra.launcher` section, which the caller may edit between launches.
        writes_task_files: Whether the task is pickled to disk, and so must hold no secret.
    """

    def __init__(self, master: DictConfig) -> None:
        self._master = master
        # Launchers copy, pickle and save this config, so it holds nothing that may be secret.
        self._config = copy.deepcopy(OmegaConf.masked_copy(master, ["hydra"]))
        section = self._config.hydra
        OmegaConf.set_readonly(section, False)
        self._env_set = convert_to_dict(section.job.env_set)
        with open_dict(section):
            section.job.env_set, section.overrides.hydra, section.overrides.task = {}, [], []
            for unused in "help", "hydra_help", "sweeper":
                del section[unused]
        self.options = section.launcher
        self.class_name = str(self.options._target_).rpartition(".")[2]
        self.is_remote = has_remote_launcher(master)
        self.writes_task_files = "submitit" in self.options._target_
        self._is_direct = self.class_name == "BasicLauncher" and not _has_job_settings(master)
        if self.class_name == "SlurmLauncher":
            submitit_jobs.check_slurm_options(self.options)
        if self.class_name.startswith("Ray"):
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            if self.options.ray.init.get("address") or os.environ.get("RAY_ADDRESS"):
                with open_dict(self.options):  # a running cluster refuses the launcher's default
                    self.options.ray.init.object_store_memory = None
        self._callbacks = _CallbackChain(master)

    @contextlib.contextmanager
    def notify_callbacks(self, config_name: str) -> Iterator[None]:
        self._callbacks.dispatch_event(
            "on_multirun_start", config=self._master, config_name=config_name
        )
        yield
        self._callbacks.dispatch_event(
            "on_multirun_end", config=self._master, config_name=config_name
        )

    def launch_jobs[T](self, task: Callable[[Job], T], jobs: Sequence[Job]) -> list[T]:
        """Return `task(job)` for each job. Launchers with workers pickle `task`."""
        if self._is_direct:  # Hydra would spend 30 ms on copies of the config for each job
            return list(map(task, jobs))
        with self._prepare_launch(task, jobs) as (context, adapter):
            launcher = Plugins.instance().instantiate_launcher(context, adapter, self._config)
            returns = launcher.launch([[json.dumps(vars(job))] for job in jobs], jobs[0].index)
        return [job_return.return_value for job_return in returns]

    def submit_slurm_array[T](
        self, task: Callable[[Job], T], jobs: Sequence[Job], job_name: str
    ) -> list[submitit_jobs.SubmittedJob[T]]:
        """Queue `task(job)` for each job, and return without waiting."""
        with self._prepare_launch(task, jobs) as (context, adapter):
            slurm_task = submitit_jobs.SlurmTask(
                context, adapter, self._config, Singleton.get_state()
            )
            return submitit_jobs.submit_slurm_array(slurm_task, jobs, job_name)

    @contextlib.contextmanager
    def _prepare_launch(
        self, task: Callable[[Job], object], jobs: Sequence[Job]
    ) -> Iterator[tuple[HydraContext, _TaskAdapter]]:
        env_set = self._env_set | export_secrets([job.config for job in jobs])
        adapter, variables = _TaskAdapter(task, env_set), {}
        if self.writes_task_files:  # Submitit passes its own environment to the jobs
            variables = {_ENV_SET_VARIABLE: json.dumps(env_set)}
            adapter = _TaskAdapter(submitit_jobs.add_signal_handlers(task, self.options), None)
        delegates: tuple[Any, Any] = _JobLoader(), self._callbacks  # with only what launchers call
        # Launchers also pickle Hydra's singletons, of which this one holds the complete config.
        HydraConfig.instance().set_config(copy.deepcopy(self._config))
        with env_override(variables):
            yield HydraContext(*delegates), adapter


def _has_job_settings(master: DictConfig) -> bool:
    """Whether the config asks Hydra to do anything around a job."""
    section = convert_to_dict(master.hydra)
    job, choices = section["job"], section["runtime"]["choices"]
    settings = job["chdir"], job["env_set"], section["callbacks"], section["output_subdir"]
    has_logging = {choices.get("hydra/job_logging"), choices.get("hydra/hydra_logging")} != {"none"}
    return any(settings) or has_logging or section["verbose"] or section["sweep"]["subdir"] != "."


@dataclass(frozen=True)
class _TaskAdapter:
    task: Callable[[Job], object]
    env_set: dict[str, str] | None = field(repr=False)  # None reads _ENV_SET_VARIABLE

    def __call__(self, config: DictConfig) -> object:
        raw = json.loads(os.environ[_ENV_SET_VARIABLE]) if self.env_set is None else self.env_set
        variables = {str(key): str(value) for key, value in OmegaConf.create(raw).items()}
        with env_override(variables):
            return self.task(Job(**json.loads(config.job)))


class _JobLoader:
    """Replaces Hydra's config loader, so that no job is composed again. A job is its JSON."""

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        # As bytes, and with `${` split in the readable copy, so that nothing is interpolated.
        job = json.loads(overrides[0].replace("${", "$ {"))
        config = OmegaConf.create({**job["config"], "job": overrides[0].encode()})
        config.hydra = master.hydra
        config.hydra.overrides.task = job["overrides"]
        OmegaConf.copy_cache(master, config)
        return config


class _CallbackChain:
    """Notifies the user's `hydra.callbacks` as Hydra does: an exception only causes a warning."""

    def __init__(self, master: DictConfig) -> None:
        flat = flatten_config(convert_to_dict(master.hydra.callbacks, resolve=True))
        with execution_whitelist([flat[key] for key in flat if key.endswith("._target_")]):
            self._callbacks = list(map(instantiate, master.hydra.callbacks.values()))

    def dispatch_event(self, event: str, **arguments: object) -> None:
        for callback in self._callbacks[::-1] if event.endswith("_end") else self._callbacks:
            try:
                getattr(callback, event)(**arguments)
            except Exception as error:
                name, cause = type(callback).__name__, f"{type(error).__name__}: {error}"
                warnings.warn(f"Callback {name}.{event} raised {cause}", stacklevel=1)

    def on_job_start(self, **arguments: object) -> None:
        self.dispatch_event("on_job_start", **arguments)

    def on_job_end(self, job_return: JobReturn, **arguments: object) -> None:
        self.dispatch_event("on_job_end", job_return=job_return, **arguments)
        # Launchers hold every JobReturn until the end, each with two whole configs.
        job_return.cfg = job_return.hydra_cfg = None
