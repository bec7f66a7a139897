"""Builds a search trial's config from a stored template, without Hydra or YAML files."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from pipeline.config.config_files import COMPONENT_GROUPS
from pipeline.config.schema.search_data import StudyPlan
from pipeline.config.validation.checks import ConfigValidator


def create_trial_config(
    study: StudyPlan, params: Mapping[str, Any], validator: ConfigValidator
) -> dict[str, Any]:
    """Return the validated config with the values `params`, which are by dotted key.

    An option that the selected agent or features lack is skipped. Raises InputError if the
    values are invalid together.
    """
    groups = {key: name for key, name in params.items() if key in COMPONENT_GROUPS}
    matches = (
        template
        for template in study.templates
        if all(template[key]["name"] == name for key, name in groups.items() if key in template)
    )
    config = copy.deepcopy(next(matches))
    aliased = {alias: params[key] for alias, key in study.aliases.items()}
    for key, value in {**params, **aliased}.items():
        if key not in groups:
            _replace_value(config, key, value)
    return validator.validate_job(config, None).config.as_dict()


def _replace_value(node: Any, key: str, value: Any) -> None:
    parts = re.findall(r"[^.\[\]]+", key)
    for depth, part in enumerate(parts, 1):
        index = int(part) if isinstance(node, list) else part
        if not isinstance(node, list) and not (isinstance(node, dict) and part in node):
            return
        if depth == len(parts):
            node[index] = value
        node = node[index]
