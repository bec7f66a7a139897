"""Splits a search into studies, and validates the ends of every range before any trial runs."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config.hydra.overrides import check_job_count, is_group
from pipeline.config.hydra.planning import Planner
from pipeline.config.hydra.search.ranges import parse_search_range
from pipeline.config.hydra.search.sweeper_settings import SearchSettings
from pipeline.config.naming import names
from pipeline.config.naming.study_names import name_studies
from pipeline.config.schema.identifiers import create_sweep_id
from pipeline.config.schema.search_data import SearchPlan, SearchRange, StudyPlan
from pipeline.config.search_trials import create_trial_config
from pipeline.config.validation.candidates import Candidate, check_sweep
from pipeline.config.validation.checks import ConfigValidator
from pipeline.core.errors import InputError
from pipeline.inputs.secrets.redaction import is_secret_key

type _Corner = tuple[dict[str, Any], Candidate]  # searched values by key, and their job


def plan_search(planner: Planner, settings: SearchSettings) -> tuple[SearchPlan, list[Candidate]]:
    """Return the plan, and the validated jobs at the ends of its ranges."""
    studies, candidates = [], []
    for line, optional_keys in planner.list_lines():
        searched = [override for override in line if _is_searched(override, settings)]
        for fixed in planner.grammar.combine_sweeps(o for o in line if o not in searched):
            study, corners = _StudyBuilder(planner, fixed, optional_keys).build_study(searched)
            study = replace(study, direction=settings.direction or study.direction)
            if study not in studies:
                studies.append(study)
                candidates += [candidate for _, candidate in corners]
                check_job_count(len(studies) * settings.trial_count, "The search")
    check_sweep(candidates)
    if not any(study.ranges for study in studies):
        raise InputError("There is no range to search: try 'agent.epsilon=interval(0,1)'.")
    plan = SearchPlan(
        studies=name_studies(studies),
        trial_count=settings.trial_count,
        first_batch_size=settings.first_batch_size,
        batch_size=settings.batch_size,
        sampler=settings.sampler,
        final_id=create_sweep_id() if settings.is_tuning else None,
        penalizes_failures=True,
    )
    return plan, candidates


def _is_searched(override: Override, settings: SearchSettings) -> bool:
    """Only the agent is searched. Each value of another swept key gets its own study."""
    key, sweep = override.key_or_group, override.value()
    if not override.is_sweep_override():
        return False
    if key.partition(".")[0] in ("agent", "features"):
        # Tuning compares the agents of `agent=a,b`, and searches among `agent=choice(a,b)`.
        return not (settings.is_tuning and key == "agent" and getattr(sweep, "simple_form", True))
    if override.is_interval_sweep():
        raise InputError(
            f"{override.input_line} cannot be searched, because scores on different tasks are not"
            f" comparable. List its values, as in {key}=A,B, and each gets its own study."
        )
    if settings.is_tuning and key == "seed":
        raise InputError("seed cannot be swept with tuning.trials: raise replicates instead.")
    return False


class _StudyBuilder:
    def __init__(
        self, planner: Planner, fixed: Sequence[Override], optional_keys: Collection[str]
    ) -> None:
        self._planner, self._fixed, self._optional_keys = planner, fixed, optional_keys

    def build_study(self, searched: Sequence[Override]) -> tuple[StudyPlan, list[_Corner]]:
        grammar = self._planner.grammar
        ranges = {o.key_or_group: parse_search_range(o, grammar) for o in searched}
        ends = [self._list_ends(o, ranges[o.key_or_group]) for o in searched if not is_group(o)]
        templates, corners = [], []
        aliases: dict[str, str] = {}
        for groups in grammar.combine_sweeps(filter(is_group, searched)):
            points = [
                [*groups, *(own[min(index, len(own) - 1)] for own in ends)]
                for index in range(max(map(len, ends), default=1))
            ]
            own_corners = [self._compose_corner(point) for point in points]
            templates.append(own_corners[0][1].config)
            aliases |= dict(_find_aliases(own_corners))
            corners += own_corners
            for key, search_range in ranges.items():
                ranges[key] = self._infer_integers(key, search_range, points[0])
        for key in filter(is_secret_key, ranges):  # the plan would store its choices
            raise InputError(f"{key} is a secret, so it cannot be searched: give it one value.")
        first = corners[0][1]
        study = StudyPlan(
            setting="",
            task="",
            prefix="",
            experiment=first.experiment,
            templates=templates,
            ranges={k: r for k, r in ranges.items() if any(k in values for values, _ in corners)},
            aliases=aliases,
            direction=first.validated.schema.get_scalar(first.config["objective"]).direction,
        )
        _check_templates(study, corners)
        return study, corners

    def _list_ends(self, override: Override, search_range: SearchRange) -> list[Override]:
        if search_range.choices is not None:
            return self._planner.grammar.expand_sweep(override)
        key, parse = override.get_key_element(), self._planner.grammar.parse_override
        return [parse(f"{key}={end}") for end in (search_range.low, search_range.high)]

    def _compose_corner(self, point: Sequence[Override]) -> _Corner:
        overrides = self._planner.drop_missing_options([*self._fixed, *point], self._optional_keys)
        candidate = self._planner.plan_job(overrides)
        used = {o.key_or_group for o in overrides} - candidate.validated.unused_keys.keys()
        return {o.key_or_group: o.value() for o in point if o.key_or_group in used}, candidate

    def _infer_integers(
        self, key: str, search_range: SearchRange, point: Sequence[Override]
    ) -> SearchRange:
        """Hydra reads `interval(1,8)` as floats, even for an option that takes only integers."""
        low, high = search_range.low, search_range.high
        if not (isinstance(low, float) and isinstance(high, float)) or search_range.step:
            return search_range
        if not (low.is_integer() and high.is_integer()):
            return search_range
        # The ends are valid. A fraction further from them may be refused for its value alone.
        for fraction in low + 0.001, high - 0.001:
            override = self._planner.grammar.parse_override(f"{key}={fraction}")
            with contextlib.suppress(InputError):
                self._compose_corner([*point, override])
                return search_range
        return replace(search_range, low=int(low), high=int(high))


def _find_aliases(corners: Sequence[_Corner]) -> Iterator[tuple[str, str]]:
    """Yield each key whose value follows a searched key's, as with `${agent.epsilon}`."""
    flats = [names.flatten_config(candidate.config) for _, candidate in corners]
    for alias in flats[0].keys() - corners[0][0].keys():
        column = [flat.get(alias) for flat in flats]
        if column.count(column[0]) < len(column):
            for key in corners[0][0]:
                if column == [values.get(key) for values, _ in corners]:
                    yield alias, key


def _check_templates(study: StudyPlan, corners: Sequence[_Corner]) -> None:
    """Trials are built from the templates, so those must reproduce what Hydra composes."""
    with contextlib.closing(ConfigValidator()) as validator:
        for values, candidate in corners:
            params = dict.fromkeys(study.aliases.values()) | values
            actual = names.flatten_config(create_trial_config(study, params, validator))
            expected = names.flatten_config(candidate.config)
            keys = (actual.keys() | expected.keys()) - {"label"}
            for key in sorted(key for key in keys if actual.get(key) != expected.get(key)):
                raise InputError(
                    f"{key} is computed from a searched option, so it cannot be part of a search:"
                    " give it a fixed value or a range of its own."
                )
