import pytest

from pipeline.config.description import OptionDescription
from pipeline.config.hydra.describing import describe_config
from pipeline.config.hydra.reference import REFERENCE_PATH, render_reference
from pipeline.core.errors import InputError
from tests.commands import run_in_process
from tests.helpers import plan_jobs

pytestmark = pytest.mark.usefixtures("plugins")


def test_a_user_s_agent_is_described_from_its_annotations_and_comments():
    description = describe_config(["agent=fixed"], ["conf"])
    assert description.sections[0].summary == "Always takes action 0."
    assert list(description.options.values()) == [
        OptionDescription(
            "agent.epsilon",
            None,
            "a finite number from 0 to 1, or null",
            "The probability of a random action.",
        ),
        OptionDescription("agent.mode", "greedy", "greedy or random", "how | it acts"),
        OptionDescription("agent.noise", 0, "a finite number", ""),
    ]
    assert r"| `agent.mode` | `greedy` | how \| it acts |" in description.format_markdown()


def test_an_inherited_option_has_the_meaning_of_its_base(write_file):
    write_file(
        "derived_agents.py",
        "from pipeline.agents import LinUCB\n\nclass Derived(LinUCB):\n    pass\n",
    )
    write_file("conf/agent/derived.yaml", "_target_: derived_agents.Derived\nalpha: 2\nridge: 1\n")
    option = describe_config(["agent=derived"], ["conf"]).options["agent.alpha"]
    assert option.default == 2 and option.meaning.startswith("weight of the confidence bonus")


def test_the_command_describes_an_environment_and_a_preset():
    output = run_in_process("describe env=column experiment=figure_2_6 features=cubes")
    for expected in (
        "env=column: Climb to the top.\n  env.rows=5\n      the column's height\n",
        "Runs with agent=q_learning episodes=100",
        "Scalars: mean_reward",
        "Runs: agent=ucb agent.c=",
        "objective=mean_reward",
        "features.degree=3",
    ):
        assert expected in output


def test_an_environment_with_a_required_option_is_described_but_not_run(write_file):
    write_file("conf/env/open.yaml", "_target_: config_plugins.Column\nrows: ???\n")
    assert "env.rows=???" in run_in_process("describe env=open")
    with pytest.raises(InputError, match=r"env\.rows has no default"):
        plan_jobs("env=open", "conf")


def test_the_overview_lists_every_choice_despite_a_broken_file(write_file):
    write_file("conf/agent/broken.yaml", "_target_: nowhere.Agent\n")
    description = describe_config([], ["conf"])
    agents = description.sections[1].choices
    assert agents["fixed"] == "Always takes action 0." and agents["ucb"]
    assert "cannot be loaded" in agents["broken"]
    assert all(option.meaning for option in description.options.values())
    assert description.options["steps"].default is None


@pytest.mark.parametrize(
    ("choice", "message"), [("agent=ubc", "Did you mean ucb"), ("steps=5", "name a group")]
)
def test_an_unknown_choice_is_refused(choice, message):
    assert message in run_in_process(f"describe {choice}", status=2)


def test_the_reference_page_matches_the_schemas():
    is_current = REFERENCE_PATH.read_text(encoding="utf-8") == render_reference()
    assert is_current, "run `python -m pipeline.config.hydra.reference`"
