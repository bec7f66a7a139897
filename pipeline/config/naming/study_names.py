"""Names the studies of a search by their agent and their task."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.config.naming import names
from pipeline.config.schema.search_data import StudyPlan

_SETTING_ROOTS = "agent", "features", "label"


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


def _name_tasks(studies: Sequence[StudyPlan]) -> list[str]:
    flats = [
        {
            key: value
            for key, value in names.flatten_options(study.templates[0]).items()
            if key.partition(".")[0] in ("env", "steps", "episodes", "seed")
        }
        for study in studies
    ]
    labels = [
        names.format_label(flat, [key for key in keys if key not in ("env", "env.id")])
        for flat, keys in zip(flats, names.find_differing_keys(flats), strict=True)
    ]
    return [
        f"{names.get_env_name(f)} {label}".strip() for f, label in zip(flats, labels, strict=True)
    ]


def _name_settings(studies: Sequence[StudyPlan]) -> list[str]:
    """Of the studies on one task: the label, else the agent and what differs between its lines."""
    searched = {".".join(key.split(".")[:2]) for s in studies for key in [*s.ranges, *s.aliases]}
    flats = [
        {
            key: value
            for key, value in names.flatten_options(study.templates[0]).items()
            if key.partition(".")[0] in _SETTING_ROOTS and (key == "agent" or key not in searched)
        }
        for study in studies
    ]
    settings = []
    for study, flat, keys in zip(studies, flats, names.find_differing_keys(flats), strict=True):
        agent = "/".join(dict.fromkeys(template["agent"]["name"] for template in study.templates))
        options = names.format_label(flat, [key for key in keys if key not in ("agent", "label")])
        settings.append(flat.get("label") or f"{agent} {options}".strip())
    return names.number_duplicates(settings)
