"""Searches whose trials diverge or fail, and samplers that cannot run."""

import shutil
import sys

import pytest

from tests.commands import query_runs, run_in_process
from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("blank_figures")
SEARCH = "run env.means=[0,1] replicates=2 steps=20 objective=mean_reward"
RANGE = "agent=fragile agent.rate=interval(0,1)"


@pytest.fixture(autouse=True)
def fragile_agent(tmp_path):
    (tmp_path / "conf/agent").mkdir(parents=True)
    shutil.copy(ROOT / "tests/fixtures/fragile.py", tmp_path)
    (tmp_path / "conf/agent/fragile.yaml").write_text(
        "_target_: fragile.Fragile\nrate: 0.5\nstable_below: 2\nvalid_below: 2\ngap: 0\n"
    )


def test_a_search_leaves_a_divergent_region_and_replays_identically(tmp_path):
    sweeper = "hydra/sweeper=optuna hydra.sweeper.n_trials=20"
    run_in_process(f"{SEARCH} {sweeper} {RANGE} agent.stable_below=0.4 allow_divergence=true")
    statuses = [run.status for run in query_runs(tmp_path)]
    assert statuses[:6] == ["FAILED"] * 6  # divergence stops no search
    assert len(statuses) == 20 and statuses[10:].count("FAILED") < 5
    assert "Jobs run: 0" in run_in_process("resume")


def test_a_search_leaves_a_refused_region(tmp_path):
    sweeper = "hydra/sweeper=optuna hydra.sweeper.n_trials=24 compile=false"
    output = run_in_process(f"{SEARCH} {sweeper} {RANGE} agent.gap=0.35")
    rates = [float(run.params["agent.rate"]) for run in query_runs(tmp_path)]
    assert all(abs(rate - 0.5) >= 0.35 for rate in rates)
    assert output.count("rate is too close to 0.5") == 24 - len(rates) > 0
    assert all(0 < rate < 1 for rate in rates)  # a refused 0.5 does not make the option an integer
    # 70% of the range is refused, so a search that ignores refusals runs about 7 of its 24 trials.
    assert len(rates) >= 12


@pytest.mark.parametrize("search", ["tuning.trials=50", "hydra/sweeper=optuna"])
def test_an_error_in_every_trial_stops_the_search(tmp_path, search):
    for line in f"{SEARCH} {search} {RANGE} agent.valid_below=0", "resume":
        output = run_in_process(line, status=1)
        assert "5 trials failed" in output and "missing_table" in output
        assert len(query_runs(tmp_path)) == 5


def test_an_error_in_one_study_stops_only_that_study(tmp_path):
    lines = f'["{RANGE} agent.valid_below=0","agent=ucb agent.c=interval(0,2)"]'
    output = run_in_process(f"{SEARCH} tuning.trials=7 'runs={lines}'", status=1)
    agents = [run.params["agent"] for run in query_runs(tmp_path, purpose="search")]
    assert (agents.count("fragile"), agents.count("ucb")) == (5, 7)
    assert "Tuned ucb" in output and "missing_table" in output


@pytest.mark.parametrize(("sampler", "package"), [("cmaes", "cmaes"), ("gp", "torch")])
def test_a_sampler_without_its_package_is_refused_at_the_start(
    tmp_path, monkeypatch, sampler, package
):
    monkeypatch.setitem(sys.modules, package, None)
    line = f"{SEARCH} {RANGE} hydra/sweeper=optuna hydra/sweeper/sampler={sampler}"
    assert f"pip install {package}" in run_in_process(line, status=2)
    assert not [*tmp_path.glob("mlflow.db"), *tmp_path.glob(".testbed*")]


def test_tuning_names_only_the_winner_s_options_and_reports_tied_trials():
    space = "agent=choice(ucb,epsilon_greedy) agent.c=interval(0,2) agent.epsilon=interval(0,1)"
    output = run_in_process(
        f"{SEARCH.replace('[0,1]', '[1,1]')} env.reward_std=0 tuning.trials=3 {space}"
    )
    (line,) = [line for line in output.splitlines() if line.startswith("Tuned")]
    assert (" c=" in line, "epsilon=" in line) in [(True, False), (False, True)]
    assert "all 3 finished trials have the same mean_reward" in output
