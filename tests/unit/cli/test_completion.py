from pathlib import Path

import pytest

from pipeline.cli.completion import complete_override


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run env=froz", ["env=frozenlake"]),
        ("run -m agent=ucb,thom", ["agent=ucb,thompson"]),
        ("run agent=min", ["agent=mine"]),
        ("run agent=mine agent.", ["agent.rate="]),
        ("run env=frozenlake agent.disc", ["agent.discount="]),
        (
            "run experiment=frozenlake_tuned env.slippery=",
            ["env.slippery=true", "env.slippery=false"],
        ),
        ("run repo", ["report."]),
        ("run report.tit", ["report.title="]),
        ("run hydra/launcher=jo", ["hydra/launcher=joblib"]),
        ("run agent=broken agent.", []),
        ("describe e", ["env=", "experiment="]),
    ],
)
def test_overrides_are_completed_from_the_selected_files(line, expected):
    Path("conf/agent").mkdir(parents=True)
    Path("conf/agent/mine.yaml").write_text("_target_: mine.Agent\nrate: 1\n")
    Path("conf/agent/broken.yaml").write_text("[")
    *words, prefix = line.split()
    assert complete_override(prefix, words, ["conf"]) == expected
