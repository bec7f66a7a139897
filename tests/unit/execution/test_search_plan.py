"""Search spaces, without running a trial."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.hydra.planning import Planner
from pipeline.config.hydra.search import plan_search, read_search_settings
from pipeline.config.hydra.sources import initialize_hydra
from pipeline.config.schema.search_data import SearchPlan, SearchRange, StudyPlan
from pipeline.config.validation.checks import ConfigValidator, create_trial_config
from pipeline.core.errors import InputError
from pipeline.execution.tuning.studies import Study, check_stored_sampler
from pipeline.execution.tuning.winner_selection import can_extend_range, find_edge

OPTUNA, EPSILON = "hydra/sweeper=optuna", "agent.epsilon=interval(0,1)"


def create_plan(line):
    with initialize_hydra([]) as loader:
        planner = Planner(loader, shlex.split(line))
        return plan_search(planner, read_search_settings(planner))[0]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("agent.n=range(1,9,2)", SearchRange(1, 7, step=2)),
        ("agent.n=interval(1,8)", SearchRange(1, 8)),
        ("agent.n=1,2,8", SearchRange(choices=[1, 2, 8])),
        ("agent.epsilon=range(0,0.3,0.1)", SearchRange(0.0, 0.2, step=0.1)),
        ("agent.step_size=tag(log,interval(0.01,1))", SearchRange(0.01, 1.0, log=True)),
    ],
)
def test_ranges(override, expected):
    (study,) = create_plan(f"tuning.trials=3 env=frozenlake agent=n_step_sarsa {override}").studies
    assert repr(list(study.ranges.values())) == repr([expected])  # 1 and 1.0 differ


def test_each_task_has_its_own_study_and_direction_follows_the_objective():
    plan = create_plan(f"{OPTUNA} {EPSILON} env.arms=3,5 objective=total_regret")
    assert [(s.task, s.direction, list(s.ranges)) for s in plan.studies] == [
        (f"bandit arms={arms}", "minimize", ["agent.epsilon"]) for arms in (3, 5)
    ]


def test_tuning_gives_each_listed_agent_the_ranges_of_its_own_options():
    plan = create_plan(f"tuning.trials=3 agent=ucb,epsilon_greedy {EPSILON} agent.c=interval(0,2)")
    assert [(s.setting, list(s.ranges)) for s in plan.studies] == [
        ("ucb", ["agent.c"]),
        ("epsilon_greedy", ["agent.epsilon"]),
    ]


def test_a_trial_follows_interpolations_and_searched_groups():
    line = f"{OPTUNA} env=frozenlake agent=q_learning,sarsa {EPSILON}"
    (study,) = create_plan(line + " agent.initial_value=${agent.epsilon}").studies
    params = {"agent": "sarsa", "agent.epsilon": 0.25}
    agent = create_trial_config(study, params, ConfigValidator())["agent"]
    assert (agent["name"], agent["epsilon"], agent["initial_value"]) == ("sarsa", 0.25, 0.25)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{OPTUNA} agent.epsilon=interval(0,2)", r"agent\.epsilon=2"),
        (f"{OPTUNA} {EPSILON} env.reward_std=interval(1,2)", "not comparable"),
        (f"{OPTUNA} {EPSILON} hydra.sweeper.direction=upward", "maximize"),
        (f"{OPTUNA} {EPSILON} hydra.sweeper.max_failure_rate=0", "continues"),
        (f"{OPTUNA} {EPSILON} hydra.sweeper.storage=sqlite:///x.db", "not supported"),
        (f"{OPTUNA} {EPSILON} hydra.sweeper.n_trials=5 tuning.trials=6", "contradicts"),
        ("tuning.trials=3 agent.epsilon=tag(log,interval(0,1))", "above 0"),
        (f"tuning.trials=3 {EPSILON} seed=0,1", "replicates"),
        ("tuning.trials=3", "no range"),
    ],
)
def test_a_bad_search_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        create_plan(line)


def test_a_stored_sampler_may_import_only_optuna():
    check_stored_sampler({"_target_": "optuna.samplers.TPESampler"})
    with pytest.raises(InputError, match="--trust"):
        check_stored_sampler({"_target_": "optuna.samplers.TPESampler", "x": {"_target_": "a.B"}})


@given(seed=st.integers(0, 2**40), trial_count=st.integers(1, 7), batch_size=st.integers(1, 4))
def test_a_study_proposes_its_trial_count_and_replays_exactly(seed, trial_count, batch_size):
    ranges = {"x": SearchRange(0.0, 0.9, step=0.1), "y": SearchRange(choices=[[1], {"a": 2}])}
    plan = StudyPlan("", "", "", "", [{"seed": seed}], ranges, {}, "maximize")
    sampler = {"_target_": "optuna.samplers.TPESampler", "n_startup_trials": 3}

    def list_proposals():
        study, proposals = Study(SearchPlan([plan], trial_count, 2, batch_size, sampler), plan), []
        while batch := study.propose_batch():
            for number, params in batch:
                study.report_objective(number, params["x"] if number else float("nan"))
                proposals.append(params)
        return proposals

    proposals = list_proposals()
    assert len(proposals) == trial_count and proposals == list_proposals()
    assert {params["x"] for params in proposals} <= {index / 10 for index in range(10)}


@pytest.mark.parametrize(
    ("search_range", "best", "tried", "expected"),
    [
        (SearchRange(0.0, 1.0), 0.02, [0.01, 0.02, 0.9], "low"),
        (SearchRange(0.0, 1.0), 0.85, [0.1, 0.85], "high"),
        (SearchRange(0.0, 1.0), 0.85, [0.1, 0.85, 0.95], None),
        (SearchRange(0.001, 1.0, log=True), 0.03, [0.03, 0.5], None),
        (SearchRange(choices=[4, 1, 2]), 4, [1, 2, 4], "high"),
        (SearchRange(choices=["a", "b"]), "a", ["a", "b"], None),
    ],
)
def test_edges(search_range, best, tried, expected):
    assert find_edge(search_range, best, tried) == expected


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("agent.epsilon=interval(0,0.3)", [False, True]),
        ("agent.step_size=tag(log,interval(1e-9,1))", [True, False]),
        ("agent.n=1,2,8", [False, True]),
        ("agent.n=interval(2,8)", [True, True]),
    ],
)
def test_a_range_cannot_be_extended_beyond_the_allowed_values(override, expected):
    (study,) = create_plan(f"tuning.trials=3 env=frozenlake agent=n_step_sarsa {override}").studies
    ((key, search_range),) = study.ranges.items()
    actual = [can_extend_range(study.templates[0], key, search_range, e) for e in ("low", "high")]
    assert actual == expected
