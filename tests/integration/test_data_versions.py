"""Runs on different data are neither pooled nor counted as different tasks."""

import pytest

from pipeline import api

pytestmark = pytest.mark.usefixtures("blank_figures")
SOURCE = """
from pathlib import Path
from pipeline.plugin import Bandit, InputFile

class Listed(Bandit):
    def __init__(self, path: ANNOTATION):
        super().__init__(2)
        self.reward = float(Path(path).read_text())

    def draw_means(self, rng):
        self.means[:] = 0, self.reward

    def pull(self, arm, rng):
        return self.means[arm]
"""


@pytest.mark.parametrize("annotation", ["InputFile", "str"])
def test_an_edited_data_file_separates_the_runs(tmp_path, annotation):
    (tmp_path / "conf/env").mkdir(parents=True)
    (tmp_path / "conf/env/listed.yaml").write_text("_target_: listed.Listed\npath: data.txt\n")
    (tmp_path / "listed.py").write_text(SOURCE.replace("ANNOTATION", annotation))
    sweep_ids = []
    for seed in 1, 2:
        (tmp_path / "data.txt").write_text(str(seed))
        overrides = {"env": "listed", "agent": ["ucb", "random"], "steps": 5, "replicates": 3}
        sweep_ids.append(api.run(overrides, {"seed": seed}).id)
    result = api.compare(*sweep_ids)
    assert result.summary["panel"].nunique() == 2
    assert "data.txt changed between them" in result.verdict
    assert "Across" not in result.verdict and "#" not in result.verdict
