"""Secret options and ignored columns. Each test scans every byte that was written or printed."""

import gzip
import shlex
import shutil
import traceback
import zipfile
from pathlib import Path

import pytest

from pipeline import api
from pipeline.config.input_files import hash_named_files
from pipeline.core.errors import InputError
from pipeline.execution.request import create_request
from pipeline.execution.sweep.pending import list_pending_sweeps, record_pending_sweep
from pipeline.inputs import input_files
from pipeline.inputs.secrets import redaction as secrets
from pipeline.inputs.secrets import references as secret_options
from tests.commands import (
    get_artifact_path,
    get_sweep_id,
    query_runs,
    replace_text,
    run_in_process,
)
from tests.helpers import open_store, plan_jobs, reset_module_state

SECRET = "sk-Zq7xW2kP9vLm"
SMALL = "compile=false steps=5 replicates=2"
PLUGIN = '''
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, SecretStr

from pipeline.plugin import Bandit, InputFile


class Login(BaseModel):
    user: str
    token: SecretStr


class Service(Bandit):
    """Pays the length of the text that it gets."""

    def __init__(
        self,
        api_key: str = "",
        extra: Any = None,
        credential: Annotated[SecretStr, Field(min_length=8)] | None = None,
        login: Login | None = None,
        source: InputFile | None = None,
        mode: Literal["pay", "fail_early", "fail_late"] = "pay",
    ):
        super().__init__(2)
        hidden = [credential, login and login.token]
        self.text = api_key + "".join(item.get_secret_value() for item in hidden if item)
        self.text += (str(extra) if extra else "") + (source.read_text() if source else "")
        self.mode = mode
        if mode == "fail_early":
            raise ValueError(f"bad key{self.text}")

    def draw_means(self, rng):
        if self.mode == "fail_late":
            raise ValueError(f"bad key {self.text!r}")
        self.means[:] = len(self.text)

    def pull(self, arm, rng):
        return self.means[arm]
'''
REFERENCES = """\
  api_key: ${oc.env:SERVICE_KEY,none}
  extra:
    url: https://host/?k=${oc.env:SERVICE_KEY}
    headers: ["Bearer ${env.api_key}", plain]
    nested: ${oc.env:UNSET_KEY,${oc.env:SERVICE_KEY}}
"""
EXTRA = {"url": f"https://host/?k={SECRET}", "headers": [f"Bearer {SECRET}", "plain"]}
PAYOUT = len(SECRET) + len(str(EXTRA | {"nested": SECRET}))


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", SECRET)
    Path("conf/env").mkdir(parents=True)
    Path("secret_service.py").write_text(PLUGIN)
    write_options(REFERENCES)
    yield
    clear_secrets()


def write_options(text):
    header = "# @package _global_\nenv:\n  _target_: secret_service.Service\n"
    Path("conf/env/service.yaml").write_text(header + text)


def clear_secrets():
    """Leave the process as a new one finds it."""
    reset_module_state(secret_options, secrets, input_files)


def run_line(line, status=0):
    clear_secrets()
    output = run_in_process(line, status=status)
    assert SECRET not in output
    return output


def find_leaks(secret=SECRET):
    leaks = []
    for path in filter(Path.is_file, Path().rglob("*")):
        contents = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        elif contents[0].startswith(b"\x1f\x8b"):
            contents.append(gzip.decompress(contents[0]))
        spellings = secret.encode(), secret.encode().hex().encode()
        if any(spelling in content for spelling in spellings for content in contents):
            leaks.append(str(path))
    return leaks


def list_rewards():
    return [run.metrics["mean_reward"] for run in query_runs(Path.cwd())]


def test_a_variable_reaches_only_the_plugin_and_is_read_again(monkeypatch):
    texts = "label=${env.api_key} tracking.note=${oc.env:SERVICE_KEY} hydra.output_subdir=.hydra"
    sweep_id = get_sweep_id(run_line(f"run env=service {SMALL} {texts}"))
    assert query_runs(Path.cwd())[0].params["env.api_key.reference"] == "${oc.env:SERVICE_KEY}"
    assert "Identical: 1 of 1" in run_line(f"rerun {sweep_id}")
    run_line(f"export {sweep_id} -o sweep.zip")
    assert list_rewards() == [PAYOUT] * 2 and not find_leaks()
    monkeypatch.setenv("SERVICE_KEY", "another")
    assert "changed secret values: env.api_key" in run_line(f"rerun {sweep_id}", status=1)
    monkeypatch.delenv("SERVICE_KEY")
    assert "set SERVICE_KEY" in run_line(f"rerun {sweep_id}", status=2)


def test_runs_with_other_values_are_neither_reused_nor_pooled(monkeypatch):
    ids = []
    for seed, value in (0, SECRET), (0, SECRET), (0, SECRET[::-1]), (1, SECRET[::-1]):
        monkeypatch.setenv("SERVICE_KEY", value)
        ids.append(get_sweep_id(run_line(f"run env=service {SMALL} seed={seed}")))
    runs = query_runs(Path.cwd())
    assert "cached_from" not in runs[2].tags
    assert runs[0].params == runs[1].params != runs[2].params
    assert api.compare(ids[0], ids[3]).summary["panel"].nunique() == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [("SERVICE_KEY", "OTHER_KEY"), ("https://host", "https://elsewhere"), ("url:", "link:")],
)
def test_a_stored_config_reads_only_what_the_users_yaml_reads(old, new, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", SECRET)
    sweep_id = get_sweep_id(run_line(f"run env=service {SMALL}"))
    replace_text(get_artifact_path(query_runs(Path.cwd())[0], "config.yaml"), old, new)
    assert "none of your YAML files" in run_line(f"rerun {sweep_id}", status=2)
    assert len(list_rewards()) == 1


def test_a_reference_on_the_command_line_is_read_again_with_trust():
    write_options("")
    sweep_id = get_sweep_id(
        run_line(f"run env=service {SMALL} env.api_key=${{oc.env:SERVICE_KEY}}")
    )
    assert "--trust" in run_line(f"rerun {sweep_id}", status=2)
    run_line(f"rerun {sweep_id} --trust")
    assert list_rewards() == [len(SECRET)] * 2 and not find_leaks()


def test_resume_reads_the_variable_again_and_refuses_another_value(monkeypatch):
    sweep_id = get_sweep_id(run_line(f"run -m env=service {SMALL} seed=0,1 cache=false"))
    open_store(Path.cwd()).backend.delete_run(query_runs(Path.cwd())[1].id)
    monkeypatch.setenv("SERVICE_KEY", "another")
    assert "two values of env.api_key" in run_line(f"resume {sweep_id}", status=2)
    monkeypatch.setenv("SERVICE_KEY", SECRET)
    run_line(f"resume {sweep_id}")
    assert list_rewards() == [PAYOUT] * 2 and not find_leaks()


def test_a_typed_secret_in_yaml_stays_in_that_file():
    write_options(f"  credential: {SECRET}\n  login: {{user: me, token: {SECRET}2}}\n")
    sweep_id = get_sweep_id(run_line(f"run env=service {SMALL}"))
    assert "Identical: 1 of 1" in run_line(f"rerun {sweep_id}")
    assert "***" in run_line("run env=service --cfg job") + run_line("describe env=service")
    assert list_rewards() == [2 * len(SECRET) + 1] * 2
    assert find_leaks() == [str(Path("conf/env/service.yaml"))]


def test_a_typed_secret_on_the_command_line_is_not_stored():
    write_options("")
    overrides = f"env.credential={SECRET},{SECRET}2 env.login={{user:me,token:{SECRET}}}"
    sweep_id = get_sweep_id(run_line(f"run -m env=service {SMALL} {overrides}"))
    assert list_rewards() == [2 * len(SECRET), 2 * len(SECRET) + 1] and not find_leaks()
    assert "env.credential is a secret" in run_line(f"rerun {sweep_id}", status=2)
    assert "s3cr3t" not in run_line(f"run env=service {SMALL} env.credential=s3cr3t", status=2)
    run_line(f"run env=service +env.credential={SECRET} --cfg all")


def test_a_pending_sweep_holds_no_text_of_a_plugins_option():
    words = ["env=service", f"env.credential={SECRET}", "env.api_key=${oc.env:K}"]
    words += [f"env.map={SECRET}", "env.pin=4821", "agent.epsilon=0.2", "steps=5"]
    with record_pending_sweep("id", create_request(f"testbed run {' '.join(words)}", words)):
        assert not find_leaks()
        assert list_pending_sweeps()[0].secret_keys == ["env.credential", "env.map", "env.pin"]


@pytest.mark.parametrize(
    ("target", "secret_keys"), [("pipeline.agents.Ucb", []), ("mine.Agent", ["agent.c"])]
)
def test_a_pending_sweep_keeps_only_the_options_of_built_in_classes(target, secret_keys):
    words = [f"agent._target_={target}", "agent.c=2"]
    with record_pending_sweep("id", create_request(shlex.join(words), words)):
        assert list_pending_sweeps()[0].secret_keys == secret_keys


@pytest.mark.parametrize(
    ("override", "status"),
    [
        ("env.mode=fail_late", 1),
        ("env.mode=fail_early", 2),
        *[(f"{key}=${{oc.env:SERVICE_KEY}}", 2) for key in ("env.mode", "env.source", "seed")],
        *[(f"{key}=${{env.api_key}}", 2) for key in ("objective", "tracking.experiment")],
        ("--cfg job --resolve", 0),
    ],
)
def test_no_message_holds_the_value(override, status):
    run_line(f"run env=service {SMALL} {override}", status)
    assert not find_leaks()


def test_an_exception_in_python_holds_no_value():
    with pytest.raises(InputError, match="bad key") as caught:
        api.run("env=service", "env.mode=fail_early", *SMALL.split())
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_text_that_a_resolver_computes_is_refused(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", f"[{SECRET},b]")
    write_options("  extra: ${oc.decode:${oc.env:SERVICE_KEY}}\n")
    assert "use ${oc.env:NAME} directly" in run_line(f"run env=service {SMALL}", status=2)


def test_numbers_choices_and_the_store_can_come_from_variables(monkeypatch):
    values = {"COUNT": "7", "RATE": "0.25", "MEANS": "[1,2]", "MAP": "8x8", "AGENT": "sarsa"}
    for name, value in (values | {"STORE": "sqlite:///other.db"}).items():
        monkeypatch.setenv(name, value)
    line = "steps=${oc.env:COUNT} agent.epsilon=${oc.env:RATE} seed=${oc.env:UNSET_KEY,3}"
    (job,) = plan_jobs(line + " env.means=${oc.decode:${oc.env:MEANS}}")
    assert job.config == plan_jobs("steps=7 agent.epsilon=0.25 seed=3 env.means=[1,2]")[0].config
    (job,) = plan_jobs("env=frozenlake env.map=${oc.env:MAP} agent=${oc.env:AGENT}")
    assert (len(job.config["env"]["rows"]), job.config["agent"]["name"]) == (8, "sarsa")
    run_line(f"run env=service {SMALL} tracking.uri=${{oc.env:STORE}}")
    assert Path("other.db").exists() and not Path("mlflow.db").exists()


def test_a_path_from_a_variable_is_stored_as_its_reference(monkeypatch, tmp_path_factory):
    directory = tmp_path_factory.mktemp(SECRET)
    (directory / "a.txt").write_text("123")
    monkeypatch.setenv("DATA", str(directory))
    write_options("  source: ${oc.env:DATA}/a.txt\n")
    sweep_id = get_sweep_id(run_line(f"run env=service {SMALL}"))
    shutil.rmtree(directory)
    run_line(f"rerun {sweep_id}")
    assert list_rewards() == [3, 3] and not find_leaks()


def test_a_file_that_a_variable_names_is_hashed_under_its_reference(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "secret_service.py")
    (job,) = plan_jobs(f"env=service {SMALL}", "conf")
    (digest,) = hash_named_files("secret_service.py").values()
    assert hash_named_files(job.config["env"]) == {"${oc.env:SERVICE_KEY}": digest}


def test_a_line_of_runs_on_the_command_line_holds_no_secret():
    write_options("")
    runs = f"runs=['env.credential={SECRET}','env.api_key=${{oc.env:SERVICE_KEY}}']"
    with record_pending_sweep("id", create_request(shlex.join(["testbed", runs]), [runs])):
        assert not find_leaks()
    run_line(f'run -m env=service {SMALL} "{runs}"')
    assert list_rewards() == [len(SECRET)] * 2 and not find_leaks()


@pytest.mark.parametrize(
    "overrides",
    [
        "tuning.trials=2 'agent.epsilon=interval(0,1)'",
        "hydra/launcher=joblib",
        "hydra/launcher=submitit_local",
    ],
)
def test_trials_and_workers_get_the_values(overrides):
    write_options(REFERENCES + f"  credential: {SECRET}\n")
    run_line(f"run env=service {SMALL} {overrides}")
    assert set(list_rewards()) == {PAYOUT + len(SECRET)}
    assert find_leaks() == [str(Path("conf/env/service.yaml"))]


def test_ignored_columns_are_not_stored_and_the_rerun_is_identical():
    rows = "".join(f"{SECRET}{index},{index % 5},{index % 2}\n" for index in range(9))
    Path("a.csv").write_text(f"email,x,label\n{rows}# {SECRET}\n")
    output = run_line(f"run env=dataset env.path=a.csv env.ignore_columns=[email] {SMALL}")
    assert "9 rows, 2 labels, 2 features; left out 1 line" in output
    Path("a.csv").unlink()
    assert "Identical: 1 of 1" in run_line(f"rerun {get_sweep_id(output)}")
    run_line(f"export {get_sweep_id(output)} -o sweep.zip")
    assert not find_leaks()


def test_ignoring_other_columns_is_no_change_of_the_file():
    Path("a.csv").write_text("a,b,label\n1,5,x\n3,2,y\n3,1,x\n1,1,y\n")
    output = run_line(f"run -m env=dataset env.path=a.csv env.ignore_columns=[a],[b] {SMALL}")
    assert "changed" not in output
