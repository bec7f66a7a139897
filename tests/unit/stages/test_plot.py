import io

import numpy as np
import pytest
from PIL import Image

from pipeline.stages.aggregate import aggregate
from pipeline.stages.moving_average import moving_average
from pipeline.stages.plot import create_figures, plot
from pipeline.stages.simulate import simulate
from tests.helpers import compose_config


def decode_png(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB")).astype(int)


def plot_run(name, line):
    simulation = simulate(compose_config(f"{line} compile=false"))
    totals = aggregate(simulation)
    bands = moving_average(totals.curves, 5, totals.schema)
    return plot(create_figures(name, simulation.config, simulation.env, totals, bands))


@pytest.mark.parametrize(
    "line",
    [
        "steps=1 replicates=1 env.arms=1 env.reward_std=0",
        "env.arms=500 steps=20 replicates=3",
        "env=bernoulli steps=20 replicates=3",
        "env=frozenlake agent=q_learning episodes=1 replicates=1 env.map=[SG]",
        "env=cliffwalking agent=q_learning episodes=2 replicates=2 evaluation.points=2",
        "env=taxi agent=q_learning episodes=2 replicates=2",
    ],
)
def test_a_run_has_its_curves_and_what_it_learned(line):
    files = plot_run(r"$\bad{ name", line)
    assert files.keys() == {"curves.png", "learned.png"}
    for file in files.values():
        # Axes, grids and text are grey, so only data have a hue.
        assert (np.ptp(decode_png(file), axis=2) > 50).sum() > 5


def test_a_figure_does_not_depend_on_the_previous_one():
    expected = plot_run("a", "steps=20 replicates=3")
    plot_run("b", "steps=90 replicates=1 env.arms=40 env.value_mean=1e7")
    assert plot_run("a", "steps=20 replicates=3") == expected
