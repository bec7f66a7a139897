import hashlib
import os
from pathlib import Path

import pytest

from pipeline.config import names
from pipeline.config.input_files import collect_input_files, restore_input_files
from pipeline.config.validation.checks import validate_config
from pipeline.core.errors import InputError
from pipeline.inputs import input_files
from tests.helpers import compose_config, plan_jobs

pytestmark = pytest.mark.usefixtures("plugins")


def plan_with_file(name, content):
    Path(name).write_bytes(content)
    return compose_config(f"env=column env.source={name}", "conf")


def test_the_constructor_gets_the_content_that_the_config_records():
    config = plan_with_file("данные.csv", b"first")
    sha256 = hashlib.sha256(b"first").hexdigest()
    assert config.env.options["source"] == {"path": "данные.csv", "sha256": sha256}
    edited = plan_with_file("данные.csv", b"second")
    source = config.make_env().source
    assert (source.name, source.read_bytes()) == ("данные.csv", b"first")
    assert edited.make_env().source.read_bytes() == b"second"
    assert collect_input_files([config.as_dict()] * 2) == {f"inputs/{sha256}": source}


def test_a_setting_is_named_by_the_path_and_identified_by_the_content():
    configs = [plan_with_file(*pair) for pair in [("a", b"1"), ("b", b"1"), ("c", b"2")]]
    first, renamed, different = (names.compute_identity(c.as_dict()) for c in configs)
    assert first == renamed != different
    jobs = plan_jobs("env=column env.source=a,c", "conf")
    assert [job.name for job in jobs] == ["source=a", "source=c"]


def test_a_stored_config_runs_from_the_verified_stored_copy():
    stored = compose_config("env=column", "conf").as_dict()
    sha256 = hashlib.sha256(b"stored").hexdigest()
    stored["env"]["source"] = {"path": "../deleted.csv", "sha256": sha256}
    with pytest.raises(InputError, match="missing or has changed"):
        validate_config(stored)
    with pytest.raises(InputError, match=f"has the SHA-256 {sha256}"):
        restore_input_files([stored], lambda name: b"altered")
    restore_input_files([stored], {f"inputs/{sha256}": b"stored"}.get)
    assert validate_config(stored).make_env().source.read_bytes() == b"stored"


def test_a_file_that_cannot_be_stored_is_refused():
    Path("large").touch()
    os.truncate("large", input_files.MAX_INPUT_FILE_BYTES + 1)
    for name, message in ("none", "cannot be read"), ("conf", "regular file"), ("large", "at most"):
        with pytest.raises(InputError, match=f"env.source='{name}' .*{message}"):
            plan_jobs(f"env=column env.source={name}", "conf")
