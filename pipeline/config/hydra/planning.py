"""Turns overrides into a sweep's validated jobs, before any of them starts."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from pipeline.config.config_files import COMPONENT_GROUPS
from pipeline.config.hydra.hydra_settings import (
    get_output_directory,
    has_remote_launcher,
    refuse_unused_settings,
)
from pipeline.config.hydra.override_lines import (
    check_sweep_settings,
    drop_outdated_label,
    has_option,
    is_budget,
    merge_layers,
    release_ranges,
)
from pipeline.config.hydra.overrides import (
    Grammar,
    apply_overrides,
    check_job_count,
    get_unique_key,
    is_group,
)
from pipeline.config.hydra.variables import substitute_variables
from pipeline.config.schema.run_config import UNITS
from pipeline.config.schema.settings import SWEEP_SETTINGS
from pipeline.config.validation.components import record_secret_options, redact_errors
from pipeline.config.validation.jobs import JobValidator, ValidatedJob, check_sweep
from pipeline.config.validation.memory import check_memory
from pipeline.core.errors import InputError
from pipeline.inputs.options import parse_value
from pipeline.inputs.secrets.redaction import redact_arguments, redact_config, redact_override
from pipeline.inputs.secrets.references import format_variable, has_references
from pipeline.inputs.words import check_spacing, split_words

_redact_override = lru_cache(maxsize=1024)(redact_override)


class Composition(NamedTuple):
    """Hydra's result for one choice of groups. `data` is unresolved, and lacks `hydra`."""

    config: DictConfig
    data: dict[str, Any]
    choices: dict[str, str]


class Planner:
    """Hydra composes once for each choice of groups; plain values are applied to copies."""

    def __init__(self, loader: Any, settings: Sequence[str], config_name: str = "config") -> None:
        redact_arguments(settings)  # records credentials before an error can quote them
        self.grammar = Grammar(loader)
        parsed = [self.grammar.parse_override(setting) for setting in settings]
        self.explicit_overrides = [
            override for override in parsed if not override.is_hydra_override()
        ]
        self.hydra_settings = [
            self.grammar.format_choice(o)
            if is_group(o) and not o.is_sweep_override()
            else str(o.input_line)
            for o in parsed
            if o.is_hydra_override()
        ]
        self._config_name = config_name
        self._compositions: dict[frozenset[str | None], Composition] = {}
        self._builder = JobValidator()
        self.master = self._compose_first(self.explicit_overrides).config
        HydraConfig.instance().set_config(self.master)  # for interpolations such as ${hydra:...}
        refuse_unused_settings(self.master)
        self._is_remote = has_remote_launcher(self.master)

    def is_multirun(self, flag: bool) -> bool:
        """Whether sweeps are allowed, given the command's `-m` flag."""
        is_preset = bool(self.master.hydra.runtime.choices.get("experiment"))
        return flag or is_preset or getattr(self.master.hydra.mode, "name", "") == "MULTIRUN"

    def get_output_directory(self) -> Path:
        has_sweep = any(override.is_sweep_override() for override in self.explicit_overrides)
        return get_output_directory(self.master, self.is_multirun(has_sweep))

    def compose_groups(self, overrides: Iterable[Override]) -> Composition:
        groups = {o.key_or_group: o for o in overrides if is_group(o)}.values()
        cache_key = frozenset(override.input_line for override in groups)
        if cache_key not in self._compositions:
            choices = sorted(map(self.grammar.format_choice, groups))
            config = compose(self._config_name, [*choices, *self.hydra_settings], True)
            data: Any = OmegaConf.to_container(config)
            redact_config(data)  # records the credentials in YAML files
            del data["hydra"]
            chosen = {group: name for group, name in config.hydra.runtime.choices.items() if name}
            self._compositions[cache_key] = Composition(config, data, chosen)
        return self._compositions[cache_key]

    def _compose_first(self, overrides: Iterable[Override]) -> Composition:
        return self.compose_groups(
            self.grammar.expand_sweep(o)[0] for o in overrides if is_group(o)
        )

    def parse_sweeper_params(self, config: DictConfig) -> list[Override]:
        params = config.hydra.sweeper.get("params") or {}
        with substitute_variables(format_variable):  # each job resolves them
            texts = [f"{key}={value}" for key, value in params.items()]
        return list(map(self.grammar.parse_override, texts))

    def plan_job(self, overrides: Sequence[Override]) -> ValidatedJob:
        """One job. An option without effect is reset, and `check_sweep` may refuse it later."""
        _, base, choices = self.compose_groups(overrides)
        values = [override for override in overrides if not is_group(override)]
        if any(map(is_budget, values)):
            base = base | dict.fromkeys(UNITS)
        texts: dict[str, str] = {}
        for override in overrides:
            key, value = override.key_or_group, override.value()
            if key in COMPONENT_GROUPS and isinstance(value, dict):  # as in env={size:6}
                texts |= {f"{key}.{option}": "" for option in value}
            texts[get_unique_key(override)] = _redact_override(str(override.input_line))
        with redact_errors():
            job = self._builder.validate_job(apply_overrides(base, values), choices, texts)
        if has_references(job.config):  # validation has shown which options are secrets
            job = replace(job, overrides=redact_arguments(job.overrides))
        if not self._is_remote:
            check_memory(job.validated.config, job.validated.peak_bytes)
        return job

    def plan_grid(
        self, multirun: bool, progress: Callable[[int, int], None] | None = None
    ) -> list[ValidatedJob]:
        """Every distinct job of the sweep. `progress` gets the validated and the total count."""
        for override in () if self.is_multirun(multirun) else self.explicit_overrides:
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} has several values: add -m to sweep them,"
                    " or write a list as [a,b]."
                )
        combinations = self._list_combinations()
        distinct: dict[str, ValidatedJob] = {}
        with closing(self._builder.validator):
            for index, overrides in enumerate(combinations):
                job = self.plan_job(overrides)
                identity = json.dumps([job.config, job.experiment], sort_keys=True)
                previous = distinct.setdefault(identity, job)
                if len(job.validated.unused_keys) < len(previous.validated.unused_keys):
                    distinct[identity] = job
                if progress:
                    progress(index + 1, len(combinations))
        for job in list(distinct.values()):  # a line that lost its label can repeat another
            if "label" in job.config:
                config = {key: value for key, value in job.config.items() if key != "label"}
                distinct.pop(json.dumps([config, job.experiment], sort_keys=True), None)
        jobs = list(distinct.values())
        check_sweep(jobs)
        return jobs

    def list_lines(self) -> list[tuple[list[Override], set[str]]]:
        """The unexpanded overrides of each line of `runs` in each preset. Typed ones win.

        Each comes with the keys for `drop_missing_options`: the options that some component of
        the line has, or, for an override that all lines share, some component of any line.
        """
        presets = [o for o in self.explicit_overrides if o.key_or_group == "experiment"]
        lines: list[list[Override]] = []
        replaceable: set[str] = set()
        chosen = tuple(
            f"{o.key_or_group}."
            for o in self.explicit_overrides
            if is_group(o) and o not in presets
        )
        for preset in self.grammar.combine_sweeps(presets):
            typed = [*(o for o in self.explicit_overrides if o not in presets), *preset]
            config, base, choices = self._compose_first(typed)
            runs = [o for o in typed if o.key_or_group == "runs"]
            texts = apply_overrides({"runs": base.get("runs", [])}, runs).get("runs")
            shared_layer = self.parse_sweeper_params(config)
            shared_layer += map(self.grammar.parse_override, release_ranges(base, choices, typed))
            own = [
                merge_layers(
                    shared_layer, drop_outdated_label(self._parse_line(text), typed), typed
                )
                for text in parse_value("runs", SWEEP_SETTINGS["runs"], texts) or [""]
            ]
            for line in map(self._parse_line, texts if chosen and texts else ()):
                replaceable |= self._find_available_options([*preset, *line])
            check_sweep_settings(own)
            lines += own
        available = list(map(self._find_available_options, lines))
        shared = {
            o.key_or_group
            for o in (*self.explicit_overrides, *self.parse_sweeper_params(self.master))
        }
        shared &= set().union(*available)
        # A typed choice replaces the component that a line's own options were written for.
        typed_keys = {o.key_or_group for o in self.explicit_overrides}
        shared |= {key for key in replaceable - typed_keys if key.startswith(chosen)}
        return [(line, keys | shared) for line, keys in zip(lines, available, strict=True)]

    def record_secret_keys(self) -> None:
        """Record the options of the selected components that are typed as secrets."""
        for line, _ in self.list_lines():
            for choices in self.grammar.combine_sweeps(filter(is_group, line)):
                data = self.compose_groups(choices).data
                for group in filter(data.get, COMPONENT_GROUPS):
                    with suppress(InputError):  # running reports it
                        record_secret_options(group, data[group])

    def _parse_line(self, text: str) -> list[Override]:
        try:
            words = split_words(text)
        except ValueError as error:
            raise InputError(f"A line of runs cannot be split into words: {error}.") from None
        check_spacing(words)
        return [self.grammar.parse_override(word) for word in words]

    def _list_combinations(self) -> list[list[Override]]:
        """Each job's overrides. An option goes to those of the swept components that have it."""
        combinations: list[list[Override]] = []
        for line, optional_keys in self.list_lines():
            combinations += [
                self.drop_missing_options(overrides, optional_keys)
                for overrides in self.grammar.combine_sweeps(line)
            ]
            check_job_count(len(combinations), "The sweep")
        return combinations

    def _find_available_options(self, line: Sequence[Override]) -> set[str]:
        """The keys in an unexpanded line that are an option of some component that it selects."""
        choices = self.grammar.combine_sweeps(filter(is_group, line))
        pairs = itertools.product(map(self.compose_groups, choices), line)
        return {o.key_or_group for base, o in pairs if has_option(base.data, o.key_or_group)}

    def drop_missing_options(
        self, overrides: Sequence[Override], keys: Collection[str]
    ) -> list[Override]:
        """One job's overrides, without those among `keys` that its components do not have."""
        base = self.compose_groups(overrides).data
        return [
            o for o in overrides if o.key_or_group not in keys or has_option(base, o.key_or_group)
        ]
