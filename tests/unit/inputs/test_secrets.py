import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.inputs.secrets import redaction as secrets
from pipeline.inputs.secrets.redaction import (
    redact_arguments,
    redact_config,
    redact_secrets,
    redact_uri,
)
from tests.helpers import reset_module_state

SECRET = "Zq7xW2kP9v"
URIS = [
    f"https://{SECRET}@host",
    f"https://{SECRET}:@host",
    f"https://{SECRET}:x-oauth-basic@host",
    f"https://me:{SECRET}@host:5000/prefix",
    f"https://me:a/b#c@{SECRET}@host",
    f"https://me:{SECRET}",
    f"https://host?token={SECRET}",
    f"https://host?{SECRET}",
    f"https://host#{SECRET}",
    f"postgresql://host/db?password=a@{SECRET}",
    f"mssql+pyodbc:///?odbc_connect=PWD%3D{SECRET}",
    f"sqlite+pysqlcipher://:{SECRET}@/x.db",
    f"me:{SECRET}@host:5000",
    f"http:/me:{SECRET}@host",
    SECRET,
]


@pytest.fixture(autouse=True)
def empty_registry():
    reset_module_state(secrets)
    yield
    reset_module_state(secrets)


@pytest.mark.parametrize("uri", URIS)
def test_no_spelling_of_the_tracking_uri_shows_a_credential(uri):
    for words in (
        [f"tracking.uri={uri}"],
        [f"++tracking.uri='{uri}'"],
        [f"tracking={{experiment:a,uri:'{uri}'}}"],
        [f"runs=[\"tracking.uri='{uri}'\"]"],
        ["--uri", uri],
        [f"--ur={uri}"],
        ["--overrides", shlex.join(["seed=1", f"tracking.uri={uri}"])],
    ):
        assert SECRET not in " ".join(redact_arguments(words))
    assert SECRET not in json.dumps(redact_config({"tracking": {"uri": uri}}))


@pytest.mark.parametrize(
    "override",
    [
        f"+hydra.job.env_set.KEY={SECRET}",
        f"+hydra.job.env_set={{KEY:{SECRET}}}",
        f"hydra.job={{env_set:{{KEY:{SECRET}}}}}",
        f"hydra.launcher.setup=['export KEY={SECRET}']",
        f"hydra.sweeper.storage=postgresql://me:{SECRET}@host/db",
        f"traking.url=me:{SECRET}@host",
    ],
)
def test_other_settings_with_credentials_are_redacted(override):
    assert SECRET not in redact_arguments([override])[0]
    hydra = {"overrides": {"task": [override]}, "job": {"env_set": {"KEY": SECRET}}}
    assert SECRET not in json.dumps(redact_config({"hydra": hydra}))


@pytest.mark.parametrize(
    "word",
    [
        "tracking.uri=http://host:5000/prefix",
        "tracking.uri=postgresql+psycopg2://team@127.0.0.1:5433/db?sslmode=require",
        "tracking.uri=sqlite:///a b/x.db?timeout=30",
        "tracking.uri=${oc.env:STORE}",
        "tracking={name:first}",
        "tracking.note=mail me@example.org: see http://host/page?id=3",
        "agent.epsilon=0,0.1",
        "env@_global_=taxi",
    ],
)
def test_a_word_without_credentials_is_unchanged(word):
    assert redact_arguments([word]) == [word]


@given(st.text(st.characters(codec="ascii"), max_size=8), st.text("@:/?#&= '", max_size=3))
def test_a_password_may_contain_any_characters(prefix, suffix):
    redacted = redact_uri(f"https://me:{prefix}{SECRET}{suffix}@host/path")
    assert SECRET not in redacted
    assert redact_uri(redacted) == redacted


def test_a_library_message_loses_recorded_values(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t0ken-value")
    assert redact_uri(f"http://me:{SECRET}/x@host") == "http://me:***@host"
    message = f"Port could not be cast to integer value as '{SECRET}', with t0ken-value."
    assert redact_secrets(message) == "Port could not be cast to integer value as '***', with ***."
