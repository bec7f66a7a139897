"""Charts of a bandit: what its arms are like, and which of them the agent preferred."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.config.schema.run_config import RunConfig
from pipeline.core.arrays import Array, Floats, Random
from pipeline.core.bandit import Bandit, ContextualBandit
from pipeline.core.capabilities import ChangingBandit
from pipeline.core.environment import Environment
from pipeline.figures.chart import Axis, Chart, Heatmap, Line, Polygons, compute_color_limits
from pipeline.figures.labels import truncate_text
from pipeline.figures.styles import PALETTE, TEXT_COLOR, LineStyle, get_run_color
from pipeline.simulation.streams import Stream, create_generator, generate_states

_ARM_AXIS = Axis("Arm, best first", integer=True)
_FINAL_ARM_AXIS = Axis("Arm, best at the end first", integer=True)
_VIOLIN_POINTS = 32
_MAX_DISCRETE_REWARDS = 5
_MAX_BARS = 100
_MAX_ARMS, _TOTAL_DRAWS = 30, 2400
_MAX_PATHS, _PATH_POINTS = 10, 200
_MAX_NAMED_ARMS, _MAX_NAMED_FEATURES = 5, 16


def create_bandit_charts(
    config: RunConfig, env: Environment, arrays: Mapping[str, Array]
) -> list[Chart]:
    """Return no chart unless `arrays`, the run's learned.npz, is that of a bandit."""
    if "arm_shares" in arrays:
        return _create_contextual_charts(env, arrays)
    if "pull_shares" not in arrays:
        return []
    bandit = config.make_env() if isinstance(env, Bandit) else None  # the draws below change it
    if not isinstance(bandit, Bandit):
        return [_create_pull_chart(arrays["pull_shares"])]
    rng = create_generator(generate_states(config.seed, range(1))[0, Stream.PROBLEM])
    bandit.draw_problem(rng)
    if isinstance(bandit, ChangingBandit) and not bandit.is_stationary:
        shares = arrays.get("recommendation_shares", arrays["pull_shares"])
        label = "Share of recommendations" if bandit.change_every else "Share of pulls"
        return [
            _create_path_chart(bandit, env.actions, config.budget.count, rng),
            _create_pull_chart(shares, _FINAL_ARM_AXIS, label),
        ]
    arms = np.argsort(-bandit.means, kind="stable")[:_MAX_ARMS]
    means, draws = bandit.means[arms], range(min(500, _TOTAL_DRAWS // len(arms)))
    rewards = np.array([[bandit.pull(arm, rng) for _ in draws] for arm in arms.tolist()], float)
    return [_create_reward_chart(rewards, means), _create_pull_chart(arrays["pull_shares"])]


def _create_path_chart(
    bandit: ChangingBandit, arm_count: int, step_count: int, rng: Random
) -> Chart:
    point_count = max(min(step_count, _PATH_POINTS, 20_000 // arm_count), 2)
    steps = np.linspace(1, step_count, point_count).round().astype(np.int64)
    means = bandit.sample_mean_paths(steps, rng)[:, :_MAX_PATHS]
    lines = [Line(steps, path, LineStyle(get_run_color(arm))) for arm, path in enumerate(means.T)]
    x_axis = Axis("Steps", integer=True)
    return Chart("An example of the arms' means", x_axis, Axis("Mean reward"), [*lines])


def _create_contextual_charts(env: Environment, arrays: Mapping[str, Array]) -> list[Chart]:
    arm_names, names = (
        (env.arm_names, env.feature_names) if isinstance(env, ContextualBandit) else ((), ())
    )
    arm_axis = _create_name_axis("Arm", env.actions, arm_names, _MAX_NAMED_ARMS)
    pull_chart = _create_pull_chart(arrays["arm_shares"], arm_axis, first_index=0)
    weights = arrays.get("best_weights")
    if weights is None or weights.shape != (env.actions, env.observation_size):
        return [pull_chart]
    title = "The best replicate's weights"
    if len(names) == env.observation_size > _MAX_NAMED_FEATURES:
        rows = np.argsort(np.ptp(weights, axis=0), kind="stable")[-_MAX_NAMED_FEATURES:]
        title = f"Best replicate: top {len(rows)} of {len(names)} features"
        names, weights = [names[row] for row in rows], weights[:, rows]
    feature_axis = _create_name_axis("Feature", weights.shape[1], names, _MAX_NAMED_FEATURES)
    extent = -0.5, env.actions - 0.5, -0.5, weights.shape[1] - 0.5
    heatmap = Heatmap(weights.T, extent, compute_color_limits(weights))
    return [Chart(title, arm_axis, feature_axis, [heatmap]), pull_chart]


def _create_name_axis(label: str, count: int, names: Sequence[str], max_name_count: int) -> Axis:
    ticks = {float(index): truncate_text(str(name), 18) for index, name in enumerate(names)}
    is_named = 0 < len(ticks) <= max_name_count
    return Axis(label, (-0.5, count - 0.5), ticks=ticks if is_named else None, integer=True)


def _create_reward_chart(rewards: Floats, means: Floats) -> Chart:
    """Return violins of `rewards[arm, draw]` with `means[arm]`; the best arm comes first."""
    ranks = np.arange(1, len(means) + 1)[:, None]
    low, high = rewards.min(axis=1, keepdims=True), rewards.max(axis=1, keepdims=True)
    levels = low + (high - low) * np.linspace(0, 1, _VIOLIN_POINTS)
    # Scott's bandwidth. A few discrete rewards get a narrow one, which leaves their gaps empty.
    is_discrete = np.count_nonzero(np.diff(np.sort(rewards)), axis=1) < _MAX_DISCRETE_REWARDS
    factors = np.where(is_discrete, 0.05, rewards.shape[1] ** -0.2)
    bandwidths = np.maximum(factors * rewards.std(axis=1), np.ptp(rewards, axis=1) / 60)
    distances = (levels[..., None] - rewards[:, None]) / bandwidths.clip(1e-300)[:, None, None]
    densities = np.exp(-0.5 * distances**2).sum(axis=-1)
    widths = 0.42 * densities / densities.max(axis=1, keepdims=True)
    x = np.hstack([ranks - widths, ranks + widths[:, ::-1]])
    violins = Polygons(np.stack([x, np.hstack([levels, levels[:, ::-1]])], axis=-1), PALETTE[5])
    marks = Line((ranks + (-0.3, 0.3, np.nan)).ravel(), means.repeat(3), LineStyle(TEXT_COLOR))
    return Chart(
        "The first replicate's arms and means", _ARM_AXIS, Axis("Reward"), [violins, marks]
    )


def _create_pull_chart(
    shares: Floats, x_axis: Axis = _ARM_AXIS, label: str = "Share of pulls", first_index: int = 1
) -> Chart:
    """Return the bars of `shares[arm]`."""
    half_width = 0.42 if len(shares) <= _MAX_BARS else max(0.5, len(shares) / 400)
    x = first_index + np.arange(len(shares))[:, None] + half_width * np.array([-1, 1, 1, -1])
    bars = Polygons(np.stack([x, shares[:, None] * (0, 0, 1, 1)], axis=-1), PALETTE[0])
    return Chart("All replicates", x_axis, Axis(label, (0, None)), [bars])
