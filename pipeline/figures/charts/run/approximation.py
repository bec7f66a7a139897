"""Charts of what a linear agent learned: state values, a value surface, or a stochastic policy."""

from collections.abc import Mapping

import numpy as np

from pipeline.agents.linear.base import LinearAgent
from pipeline.agents.linear.features.scaling import ScaledFeatures, VectorScaler
from pipeline.agents.linear.features.table import FeatureTable
from pipeline.config.schema.run_config import RunConfig
from pipeline.core.arrays import Array
from pipeline.core.capabilities import StochasticPolicyTask
from pipeline.core.environment import Environment
from pipeline.figures.chart import Axis, Chart, Heatmap, Layer, Line, compute_color_limits
from pipeline.figures.charts.run.grid import create_grid_charts
from pipeline.figures.styles import REFERENCE, RUN_STYLE

_MAX_MARKED_STATES, _MAX_PLOTTED_STATES = 30, 2000
_SURFACE_POINTS, _MAX_SURFACE_FEATURES = 40, 1000


def create_prediction_charts(env: Environment, arrays: Mapping[str, Array]) -> list[Chart]:
    """Return the learned state values, beside `env.true_values` if there are any, and visits."""
    true_values, values = env.true_values, arrays.get("mean_state_values")
    if values is None and true_values is not None:
        values = arrays.get("mean_values")
    if values is None:
        return []
    values = values.max(axis=1)
    if layout := env.get_grid_layout():
        panels = {"Learned values of the random policy": (values, None)}
        return create_grid_charts(layout, panels, arrays["visits"].sum(axis=1))
    states = np.arange(0, len(values), -(-len(values) // _MAX_PLOTTED_STATES))
    style = RUN_STYLE._replace(marker="o" * (len(values) <= _MAX_MARKED_STATES))
    state_axis, is_marked = Axis("State", integer=True), bool(style.marker)
    lines: list[Layer] = [Line(states, values[states], style, "Learned", discrete=is_marked)]
    if true_values is not None:
        lines.append(Line(states, true_values[states], REFERENCE, "True"))
    charts = [Chart("Mean over replicates", state_axis, Axis("State value"), lines)]
    if "visits" in arrays:
        visits = Line(states, arrays["visits"].sum(axis=1)[states], style, discrete=is_marked)
        charts.append(Chart("", state_axis, Axis("Visits per replicate", (0, None)), [visits]))
    return charts


def create_policy_charts(env: Environment, arrays: Mapping[str, Array]) -> list[Chart]:
    """For a task with one state and two actions: the learned policy among all stochastic ones."""
    if not (isinstance(env, StochasticPolicyTask) and "mean_probabilities" in arrays):
        return []
    probabilities, learned = np.linspace(0.03, 0.97, 95), arrays["mean_probabilities"][:, -1]
    curve = Line(probabilities, env.compute_policy_returns(probabilities), REFERENCE)
    style = RUN_STYLE._replace(marker="o", width=0)
    point = Line(learned, env.compute_policy_returns(learned), style, discrete=True)
    x_axis = Axis(f"Probability of the action {env.action_names[-1]}", (0, 1))
    return [
        Chart("The mean learned policy among all", x_axis, Axis("Expected return"), [curve, point])
    ]


def create_surface_charts(
    config: RunConfig, env: Environment, arrays: Mapping[str, Array]
) -> list[Chart]:
    """For observations with two components: the values of the replicates' mean weights.

    Where no reward is positive, the chart shows their negative, the cost-to-go.
    """
    weights = arrays.get("mean_value_weights", arrays.get("mean_weights"))
    if weights is None or env.observation_size != 2 or not weights.any():
        return []
    agent = config.make_agent(env)
    if not isinstance(agent, LinearAgent) or agent.observation_type != "vector":
        return []
    scaler = agent.features.scaler if isinstance(agent.features, ScaledFeatures) else None
    bounds = env.observation_low, env.observation_high
    if isinstance(scaler, VectorScaler):
        bounds = scaler.low, scaler.high
    low, high = (np.broadcast_to(np.array(bound, np.float64), 2) for bound in bounds)
    is_drawable = ((low < high) & (high - low < np.finfo(np.float32).max)).all()
    if not is_drawable or agent.table.active_count > _MAX_SURFACE_FEATURES:
        return []
    centers = np.linspace(low, high, 2 * _SURFACE_POINTS + 1)[1::2]
    points = np.stack(np.meshgrid(*centers.T), axis=-1).reshape(-1, 2)
    table = FeatureTable(agent.features, list(points))
    products = np.einsum("pf,pfa->pa", table.values, weights[table.indices])
    values = agent.initial_value + products.max(axis=1).reshape(_SURFACE_POINTS, -1)
    title = "Learned value"
    if env.reward_range[1] <= 0:
        title, values = "Learned cost-to-go", -values
    names = env.observation_names or ("component 0", "component 1")
    x_axis, y_axis = (Axis(names[i].capitalize(), (low[i], high[i])) for i in range(2))
    heatmap = Heatmap(values, (low[0], high[0], low[1], high[1]), compute_color_limits(values))
    return [Chart(f"{title}, mean over replicates", x_axis, y_axis, [heatmap])]
