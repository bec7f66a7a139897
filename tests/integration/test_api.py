import numpy as np
import pytest
from matplotlib.figure import Figure

from pipeline import api
from tests.commands import run_in_process
from tests.helpers import SMALL


def test_a_dict_sweeps_and_frames_have_typed_option_columns():
    overrides = {"env": "frozenlake", "env.slippery": [True, False], "evaluation.points": 4}
    overrides |= {"agent.epsilon": np.array([0.1, 0.5]), "report.title": "a, b: ${c}"}
    result = api.run(overrides, "episodes=20", "replicates=4")
    evaluation = api.curves(result.id, kind="evaluation")
    for frame in result.summary, api.runs(), api.curves(), api.replicates(), evaluation:
        assert set(frame["env"]) == {"frozenlake"} and set(frame["agent"]) == {"q_learning"}
        assert frame["env.slippery"].dtype == bool and frame["agent.epsilon"].dtype == float
        assert set(frame["agent.epsilon"]) == {0.1, 0.5}
    assert evaluation["step"].tolist() == [5, 10, 15, 20] * 4
    final = evaluation.query("step == 20").set_index("run")["policy_value"]
    assert final.to_dict() == pytest.approx(api.runs().set_index("run")["policy_value"].to_dict())
    assert set(api.curves(evaluation["run"][0])["agent.epsilon"]) == {0.1}
    assert "a, b: ${c}" in (result.folder / "report.html").read_text()


def test_compare_overrides_the_stored_report_options():
    stored = api.run("agent.epsilon=0,0.1", "report.x_label=Pulls", *SMALL.split())
    result = api.compare(stored.id, "report.title=Mine", report={"y_label": "Gain"}, format="pdf")
    assert (result.folder / "overlay.pdf").exists() and not list(result.folder.glob("*.svg"))
    figure = result.figures["overlay"]
    assert isinstance(figure, Figure)
    assert "Pulls" in {axes.get_xlabel() for axes in figure.axes}
    assert "Gain" in {axes.get_ylabel() for axes in figure.axes}
    assert "epsilon=0.1" in result._repr_html_()
    output = run_in_process("compare --format svg --format pdf report.title=Other --out paper")
    assert "Figure: paper/overlay.svg" in output
    assert "report.titel" in run_in_process("compare report.titel=x", status=2)
    with pytest.raises(api.InputError, match="evaluation points"):
        api.curves(kind="evaluation")


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (api.compare, {"window": 0}, "window=0"),
        (api.compare, {"statistic": "median"}, "iqm"),
        (api.curves, {"kind": "eval"}, "evaluation"),
        (api.runs, {}, "no store"),
    ],
)
def test_bad_arguments_are_input_errors(function, arguments, message):
    with pytest.raises(api.InputError, match=message):
        function(**arguments)
