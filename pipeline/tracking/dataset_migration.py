"""Adapts a data set's options from format 2, so that its file is read as it was then."""

from typing import Any

from pipeline.envs.bandits.dataset import DatasetBandit
from pipeline.envs.bandits.dataset_encoding import load_dataset
from pipeline.envs.bandits.dataset_table import AmbiguousHeaderError
from pipeline.inputs.input_files import create_file_reference, require_snapshot


def migrate_dataset_config(config: dict[str, Any]) -> None:
    """Update a stored config in place. Unlike other migrations, this needs its input files."""
    env = config.get("env") or {}
    if env.get("_target_") == "pipeline.envs.DatasetBandit" and "header" not in env:
        config["env"] = _migrate_options(env)


def _migrate_options(options: dict[str, Any]) -> dict[str, Any]:
    """Format 2 escaped bytes that are not UTF-8, assumed a header, and dropped possible ids."""
    text = require_snapshot(options["path"]).read_bytes().decode(errors="backslashreplace")
    reference = create_file_reference(options["path"]["path"], text.encode())
    ignored, texts = (tuple(options.get(key) or ()) for key in ("ignore_columns", "text_columns"))
    arguments = require_snapshot(reference), options["label"], ignored, texts
    try:
        data, header = load_dataset(*arguments, None), None
    except AmbiguousHeaderError:
        data, header = load_dataset(*arguments, True), True
    changes: dict[str, Any] = {"path": reference, "header": header}
    changes |= {"ignore_columns": [*ignored, *data.possible_ids]} if data.possible_ids else {}
    return DatasetBandit.resolve_options(options | changes, set())
