"""The charts of a run's learned.png.

To show something new, add a builder to `create_learned_charts`. It asks the environment for a
capability and `arrays` for its data, and returns charts, or none if it does not apply.
"""

from collections.abc import Mapping

import numpy as np

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.arrays import Array
from pipeline.core.environment import Environment
from pipeline.figures.chart import Axis, Chart, Line
from pipeline.figures.charts.run import approximation, arms
from pipeline.figures.charts.run.grid import create_grid_charts
from pipeline.figures.styles import RUN_STYLE
from pipeline.simulation.evaluation.exact import ExpectedModel, compute_optimal_policy


def create_learned_charts(
    config: RunConfig, env: Environment, arrays: Mapping[str, Array]
) -> list[Chart]:
    """Return the charts of the first builder that applies to `arrays`, the run's learned.npz."""
    return (
        arms.create_bandit_charts(config, env, arrays)
        or _create_value_grids(env, arrays)
        or approximation.create_prediction_charts(env, arrays)
        or approximation.create_policy_charts(env, arrays)
        or approximation.create_surface_charts(config, env, arrays)
        or _create_state_charts(arrays)
    )


def _create_value_grids(env: Environment, arrays: Mapping[str, Array]) -> list[Chart]:
    layout = env.get_grid_layout()
    if layout is None or not {"mean_values", "visits"} <= arrays.keys():
        return []
    values = arrays["mean_values"].max(axis=1)
    panels = {"Learned values and share of policies": (values, arrays.get("policy"))}
    if "optimal_values" in arrays and (model := env.get_transition_model()):
        policy = compute_optimal_policy(ExpectedModel.from_model(model))
        panels["Optimal return and first action"] = arrays["optimal_values"].max(axis=1), policy
    return create_grid_charts(layout, panels, arrays["visits"].sum(axis=1))


def _create_state_charts(arrays: Mapping[str, Array]) -> list[Chart]:
    if not {"mean_values", "visits"} <= arrays.keys():
        return []
    visits = arrays["visits"].sum(axis=1)
    states = np.flatnonzero(visits)
    style, state_axis = RUN_STYLE._replace(width=0), Axis("State", integer=True)
    x, x_axis = states, state_axis
    if "optimal_values" in arrays:
        x = arrays["optimal_values"][states].max(axis=1)
        x_axis = Axis("Optimal return from the state")
    value_points = Line(x, arrays["mean_values"][states].max(axis=1), style, discrete=True)
    visit_points = Line(states, visits[states], style, discrete=True)
    return [
        Chart("Visited states", x_axis, Axis("Learned value"), [value_points]),
        Chart("", state_axis, Axis("Visits per replicate"), [visit_points]),
    ]
