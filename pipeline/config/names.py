"""Names that tell runs, and the studies of a search, apart by what differs between them."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pipeline.config.schema.search_data import StudyPlan
from pipeline.config.targets import is_builtin
from pipeline.inputs.input_files import is_file_reference
from pipeline.inputs.secrets.references import is_reference

Flat = dict[str, Any]

# Keys that never change a run's numbers.
INCIDENTAL = (
    "window",
    "workers",
    "compile",
    "objective",
    "allow_divergence",
    "label",
    "evaluation.",
    "tracking.",
)
_COMPONENT_PREFIXES = "env.", "agent.", "features."
# A built-in grid derives `rows` from these. The map itself counts, not the way it was chosen.
_MAP_SOURCE = ("env.map", "env.size", "env.frozen_probability", "env.map_seed")


def flatten_config(config: Mapping[str, object], prefix: str = "") -> Flat:
    """Fully dotted keys, with `env`, `agent` and `features` standing for their names."""
    flat: Flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten_config(value, f"{prefix}{key}.")
        else:
            is_name = key == "name" and prefix in _COMPONENT_PREFIXES
            flat[prefix[:-1] if is_name else f"{prefix}{key}"] = value
    return flat


def flatten_options(config: Mapping[str, object]) -> Flat:
    """Dotted keys down to the options, so that a schedule stays one value."""
    flat: Flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            name_key = "name" if f"{key}." in _COMPONENT_PREFIXES else None
            flat |= {key if k == name_key else f"{key}.{k}": v for k, v in value.items()}
        else:
            flat[key] = value
    return flat


def format_value(value: object) -> str:
    """A value as it would be written in an override."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(format_value, value)) + "]"
    return value if isinstance(value, str) else json.dumps(value)


def _format_short_value(value: object) -> str:
    if is_file_reference(value):
        return str(value["path"])
    if is_reference(value):
        return f"{value['reference']}#{value['fingerprint'][:4]}"
    if isinstance(value, Mapping) and value.keys() >= {"decay", "start", "end", "over"}:
        start, end, over = (_format_short_value(value[key]) for key in ("start", "end", "over"))
        unit = "" if value.get("unit", "episodes") == "episodes" else f" {value['unit']}"
        return f"{value['decay']}({start}→{end}, {over}{unit})"
    is_long = isinstance(value, float) and len(repr(value)) > 10
    return f"{value:.4g}" if is_long else format_value(value)


def has_derived_rows(flat: Flat) -> bool:
    """Whether `env.rows` is the map that a built-in grid derived, and not a plug-in's option."""
    return is_builtin(flat.get("env._target_", "")) and "env.map" in flat and "env.rows" in flat


def compute_identity(config: Mapping[str, object], keys: Iterable[str] = ("",)) -> str:
    """Equal for configs of one setting, as far as keys with these prefixes go."""
    flat, prefixes = flatten_options(config), tuple(keys)
    map_source = _MAP_SOURCE if has_derived_rows(flat) else ()
    kept = {
        key: value["sha256"] if is_file_reference(value) else value
        for key, value in flat.items()
        if key.startswith(prefixes) and not key.startswith(INCIDENTAL) and key not in map_source
    }
    return json.dumps(kept, sort_keys=True)


def find_differing_keys(flats: Sequence[Flat]) -> list[list[str]]:
    """For each config, the keys in which configs with the same agent, env or features differ."""
    keys = {key for flat in flats for key in flat if not key.endswith("._target_")}
    # A key's values are compared only among configs that agree in its scope key.
    scopes = {key: key.partition(".")[0] if "." in key else "" for key in keys}
    scopes |= dict.fromkeys(("steps", "episodes", "replicates"), "env")
    differing: dict[str, set[object]] = {}
    for key in keys:
        first_values: dict[object, object] = {}
        for flat in flats:
            if key in flat:
                scope = flat.get(scopes[key])
                if first_values.setdefault(scope, flat[key]) != flat[key]:
                    differing.setdefault(key, set()).add(scope)
    step_envs = {flat.get("env") for flat in flats if "steps" in flat}
    for env in step_envs & {flat.get("env") for flat in flats if "episodes" in flat}:
        for unit in "steps", "episodes":
            differing.setdefault(unit, set()).add(env)
    return [
        [
            key
            for key in flat
            if key in differing
            and flat.get(scopes[key]) in differing[key]
            and not (key == "env.rows" and has_derived_rows(flat))
        ]
        for flat in flats
    ]


def format_label(flat: Flat, keys: Sequence[str]) -> str:
    """Such as `epsilon=0.1 reward_std=5`, with full keys only where short ones would clash."""
    short = [key.rpartition(".")[2] for key in keys]
    return " ".join(
        f"{key if short.count(name) > 1 else name}={_format_short_value(flat[key])}"
        for key, name in zip(keys, short, strict=True)
    )


def number_duplicates(labels: Sequence[str]) -> list[str]:
    """Append `#1`, `#2`, ... to equal labels."""
    totals, counts = Counter(labels), Counter[str]()
    distinct = []
    for text in labels:
        counts[text] += 1
        distinct.append(f"{text} #{counts[text]}" if totals[text] > 1 else text)
    return distinct


def create_names(flats: Sequence[Flat], fallback: str = "{agent} on {env}") -> list[str]:
    """One distinct name for each config: its label, then how it differs from others with it."""
    indices: dict[str, list[int]] = {}
    for index, flat in enumerate(flats):
        indices.setdefault(flat.get("label") or "", []).append(index)
    names = [""] * len(flats)
    for label, members in indices.items():
        # An unlabelled config must also be told apart from the labelled ones.
        members = members if label else list(range(len(flats)))
        differing = find_differing_keys([flats[index] for index in members])
        for index, keys in zip(members, differing, strict=True):
            flat = flats[index]
            if (flat.get("label") or "") == label:
                name = f"{label} {format_label(flat, keys)}".strip()
                names[index] = name or fallback.format(agent=flat["agent"], env=get_env_name(flat))
    return number_duplicates(names)


def get_env_name(flat: Flat) -> str | None:
    """The environment's name in conf/, or the task's id for `env=gym`."""
    is_generic = flat.get("env") == "gym" and is_builtin(flat.get("env._target_", ""))
    return flat.get("env.id" if is_generic else "env")


def name_studies(studies: Sequence[StudyPlan]) -> list[StudyPlan]:
    """Fill in `setting`, `task` and `prefix`, and remove `label` from the templates."""
    tasks = _name_tasks(studies)
    indices_by_task = defaultdict(list)
    for index, task in enumerate(tasks):
        indices_by_task[task].append(index)
    named, agent_count = list(studies), len({s.templates[0]["agent"]["name"] for s in studies})
    for task, indices in indices_by_task.items():
        settings = _name_settings([studies[index] for index in indices])
        for index, setting in zip(indices, settings, strict=True):
            study = studies[index]
            has_setting = len(indices) > 1 or agent_count > 1 or "label" in study.templates[0]
            prefix = [setting] * has_setting + [task] * (len(indices_by_task) > 1)
            templates = [{k: v for k, v in t.items() if k != "label"} for t in study.templates]
            named[index] = replace(
                study, setting=setting, task=task, prefix=" on ".join(prefix), templates=templates
            )
    return named


def _flatten_template(
    study: StudyPlan, roots: Collection[str], excluded: Collection[str] = ()
) -> Flat:
    flat = flatten_options(study.templates[0])
    return {k: v for k, v in flat.items() if k.partition(".")[0] in roots and k not in excluded}


def _name_tasks(studies: Sequence[StudyPlan]) -> list[str]:
    flats = [_flatten_template(study, ("env", "steps", "episodes", "seed")) for study in studies]
    labels = [
        format_label(flat, [key for key in keys if key not in ("env", "env.id")])
        for flat, keys in zip(flats, find_differing_keys(flats), strict=True)
    ]
    return [f"{get_env_name(f)} {label}".strip() for f, label in zip(flats, labels, strict=True)]


def _name_settings(studies: Sequence[StudyPlan]) -> list[str]:
    """Of the studies on one task: the label, else the agent and what differs between its lines."""
    searched = {".".join(key.split(".")[:2]) for s in studies for key in [*s.ranges, *s.aliases]}
    flats = [
        _flatten_template(study, ("agent", "features", "label"), searched - {"agent"})
        for study in studies
    ]
    settings = []
    for study, flat, keys in zip(studies, flats, find_differing_keys(flats), strict=True):
        agent = "/".join(dict.fromkeys(template["agent"]["name"] for template in study.templates))
        options = format_label(flat, [key for key in keys if key not in ("agent", "label")])
        settings.append(flat.get("label") or f"{agent} {options}".strip())
    return number_duplicates(settings)
