"""Passes jobs that are already composed and validated through a Hydra launcher."""

import contextlib
import copy
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.experimental.callback import Callback
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.config.hydra import submitit_jobs
from pipeline.config.hydra.hydra_settings import has_remote_launcher
from pipeline.config.hydra.private import create_callbacks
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
        self._env_set: Any = OmegaConf.to_container(section.job.env_set)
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
        self._callbacks = create_callbacks(master)
        self._callbacks.callbacks.insert(0, _ReleaseConfigs())

    @contextlib.contextmanager
    def notify_callbacks(self, config_name: str) -> Iterator[None]:
        self._callbacks.on_multirun_start(config=self._master, config_name=config_name)
        yield
        self._callbacks.on_multirun_end(config=self._master, config_name=config_name)

    def launch_jobs[T](self, task: Callable[[Job], T], jobs: Sequence[Job]) -> list[T]:
        """Return `task(job)` for each job. Launchers with workers pickle `task`."""
        if self._is_direct:  # Hydra would spend 30 ms on copies of the config for each job
            return list(map(task, jobs))
        with self._open_launcher(task, jobs) as launcher:
            returns = launcher.launch([[json.dumps(vars(job))] for job in jobs], jobs[0].index)
        return [job_return.return_value for job_return in returns]

    def submit_slurm_array[T](
        self, task: Callable[[Job], T], jobs: Sequence[Job], job_name: str
    ) -> list[submitit_jobs.SubmittedJob[T]]:
        """Queue `task(job)` for each job, and return without waiting."""
        with self._open_launcher(task, jobs) as launcher:
            return submitit_jobs.submit_slurm_array(launcher, jobs, job_name)

    @contextlib.contextmanager
    def _open_launcher(self, task: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[Launcher]:
        env_set = self._env_set | export_secrets([job.config for job in jobs])
        adapter, variables = _TaskAdapter(task, env_set), {}
        if self.writes_task_files:  # Submitit passes its own environment to the jobs
            variables = {_ENV_SET_VARIABLE: json.dumps(env_set)}
            adapter = _TaskAdapter(submitit_jobs.add_signal_handlers(task, self.options), None)
        loader: Any = _JobLoader()
        context = HydraContext(loader, self._callbacks)
        launcher = Plugins.instance().instantiate_launcher(context, adapter, self._config)
        # Launchers also pickle Hydra's singletons, of which this one holds the complete config.
        HydraConfig.instance().set_config(copy.deepcopy(self._config))
        with env_override(variables):
            yield launcher


def _has_job_settings(master: DictConfig) -> bool:
    """Whether the config asks Hydra to do anything around a job."""
    section: Any = OmegaConf.to_container(master.hydra)
    job, choices = section["job"], section["runtime"]["choices"]
    settings = job["chdir"], job["env_set"], section["callbacks"], section["output_subdir"]
    has_logging = {choices.get("hydra/job_logging"), choices.get("hydra/hydra_logging")} != {"none"}
    return any(settings) or has_logging or section["verbose"] or section["sweep"]["subdir"] != "."


@dataclass(frozen=True)
class _TaskAdapter:
    task: Callable[[Job], Any]
    env_set: dict[str, str] | None = field(repr=False)  # None reads _ENV_SET_VARIABLE

    def __call__(self, config: DictConfig) -> Any:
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


class _ReleaseConfigs(Callback):
    """Launchers hold every JobReturn until the end, each with two whole configs."""

    def on_job_end(self, config: DictConfig, job_return: Any, **kwargs: Any) -> None:
        job_return.cfg = job_return.hydra_cfg = None
