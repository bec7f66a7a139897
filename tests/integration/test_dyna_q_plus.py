"""Dyna-Q+ explores by its bonus, and is scored without it."""

import pytest

from pipeline.config.validation.checks import validate_config
from pipeline.stages.aggregate import aggregate, compute_result_digest
from pipeline.stages.simulate import simulate
from pipeline.tracking.formats import migrate_config
from tests.helpers import compose_config, run_simulation

MAZE = "env=maze agent=dyna_q_plus replicates=20"


def test_the_default_bonus_does_not_outweigh_the_goal():
    assert run_simulation(MAZE).scalars["final_length"] == pytest.approx(17, abs=1.5)


def test_the_scored_policy_ignores_the_bonus_and_training_does_not():
    without, included = (
        run_simulation(f"{MAZE} agent.bonus=0.01 episodes=10 agent.evaluate_with_bonus={value}")
        for value in ("false", "true")
    )
    assert without.scalars["policy_value"] > 0.9 > 0.5 > included.scalars["policy_value"]
    assert without.scalars["mean_length"] == included.scalars["mean_length"] > 100


def test_a_masked_run_of_format_2_repeats_its_digest():
    line = "env=taxi env.action_mask=true agent=dyna_q_plus agent.bonus=0.001 episodes=10"
    stored = compose_config(f"{line} replicates=2 compile=false").as_dict()
    del stored["agent"]["evaluate_with_bonus"]
    result = aggregate(simulate(validate_config(migrate_config(stored, 2))))
    assert compute_result_digest(result)[:16] == "79ee0bc64b10b361"
