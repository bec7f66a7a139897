from pathlib import Path

import pytest

from pipeline.inputs.words import split_words
from tests.helpers import plan_jobs


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"a=data\plain.csv b=C:\new\table.csv", [r"a=data\plain.csv", r"b=C:\new\table.csv"]),
        (r'"a=\\host\my data" ' + r"'b=x\y'", [r"a=\\host\my data", r"b=x\y"]),
        (r'a=my\ file b=\"x\" "c=\"y\""', ["a=my file", 'b="x"', 'c="y"']),
    ],
)
def test_a_backslash_escapes_only_spaces_and_quotation_marks(line, words):
    assert split_words(line) == words


@pytest.mark.parametrize("path", [r"data\plain.csv", r"\\host\share\plain.csv"])
def test_a_line_of_runs_keeps_a_windows_path(path, monkeypatch):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/paths.yaml").write_text(f"runs:\n  - env=dataset env.path={path}\n")
    Path("plain.csv").write_text("x,label\n1,a\n2,b\n")
    monkeypatch.setattr(
        Path, "expanduser", lambda own: Path("plain.csv") if str(own) == path else own
    )
    (job,) = plan_jobs("experiment=paths", "conf")
    assert job.config["env"]["path"]["path"] == path
