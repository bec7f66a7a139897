"""Suggests overrides for a run that does not beat its baseline, the most specific cause first.

`python -m tests.default_matrix` runs each suggestion that the default settings get.
"""

from pipeline.agents.linear.policy_gradient import Reinforce
from pipeline.agents.neural.neural_agent import NeuralAgent
from pipeline.agents.value_table import ValueTable
from pipeline.core.agent import get_observation_type
from pipeline.stages.diagnostics.baseline import Shortfall
from pipeline.stages.diagnostics.finished_run import FinishedRun, format_number

_MIN_UPDATE_COUNT = 50


def suggest_remedy(run: FinishedRun, shortfall: Shortfall) -> str:
    """Return a cause, if the run shows one, and a sentence `Try OVERRIDES`."""
    if shortfall.metric == run.totals.schema.score:
        return f"The greedy policy does worse than the exploring one. Try {run.format_budget(10)}."
    find_cause = _find_bandit_cause if run.plan.env.is_bandit else _find_episodic_cause
    return find_cause(run, shortfall) or _suggest_general_remedy(run, shortfall)


def _find_bandit_cause(run: FinishedRun, shortfall: Shortfall) -> str | None:
    agent = run.plan.agent
    if run.plan.env.observation_size and get_observation_type(agent) == "discrete":
        return "The agent ignores the context. Try agent=lin_ucb."
    if isinstance(agent, ValueTable) and run.get_final_value("epsilon") == 0:
        reward = run.totals.scalars["mean_reward"]
        if reward - run.plan.env.get_reward_scale().noise > (initial_value := agent.values[0, 0]):
            return (
                "The rewards exceed the initial value, so the agent keeps to the first arm that it"
                f" pulls. Try agent.initial_value={format_number(2 * reward - initial_value)}."
            )
    return _find_high_epsilon(run)


def _find_episodic_cause(run: FinishedRun, shortfall: Shortfall) -> str | None:
    env, agent, step_count = run.plan.env, run.plan.agent, min(run.step_counts)
    if isinstance(agent, Reinforce):
        return _find_unscaled_step_size(run, shortfall)
    is_aliased = env.states == 1 and run.totals.scalars["final_length"] > 1
    if is_aliased and shortfall.is_worse:
        return (
            "All states give one observation, so a good policy may have to be stochastic."
            " Try agent=reinforce."
        )
    if isinstance(agent, NeuralAgent):
        if (warmup_steps := run.get_final_value("warmup_steps") or 0) > step_count / 2:
            return (
                f"agent.warmup_steps={warmup_steps:.0f} takes most of the {step_count} steps."
                f" Try agent.warmup_steps={step_count // 10}."
            )
        if (update_count := step_count // agent.rollout_length) < _MIN_UPDATE_COUNT:
            return (
                f"The number of updates was as low as {update_count}. Try {run.format_budget(10)}."
            )
    return _find_high_epsilon(run)


def _find_unscaled_step_size(run: FinishedRun, shortfall: Shortfall) -> str | None:
    """REINFORCE's update is the step size times a return, and works where that is near 0.1."""
    scalars, step_size = run.totals.scalars, run.options.get("step_size")
    if not isinstance(step_size, int | float) or "random_value" not in scalars:
        return None
    # Without a baseline, or from a non-uniform policy, far smaller steps can be too large.
    if not run.options.get("baseline") or run.options.get("initial_preferences"):
        return None
    return_size = max(abs(scalars["random_value"]), abs(scalars.get("optimal_value", 0)), 1)
    suited = float(f"{0.1 / return_size:.1g}")
    remedy = f"returns of the order of {format_number(return_size)}. Try agent.step_size={suited:g}"
    if step_size > 5 * suited:
        return f"agent.step_size={step_size} is large for {remedy}."
    if step_size < suited / 5:
        # Without a discount, a shorter path to the only reward has no higher return.
        needs_discount = shortfall.metric == "final_length" and run.options.get("discount") == 1
        overrides = " agent.discount=0.99" * needs_discount + f" {run.format_budget(10)}"
        return f"agent.step_size={step_size} is small for {remedy}{overrides}."
    return None


def _find_high_epsilon(run: FinishedRun) -> str | None:
    if (epsilon := run.get_final_value("epsilon")) and epsilon >= 0.5:
        return f"agent.epsilon is {epsilon:.2g} at the end of training. Try agent.epsilon=0.1."
    return None


def _suggest_general_remedy(run: FinishedRun, shortfall: Shortfall) -> str:
    names = [name for name in ("step_size", "learning_rate") if run.options.get(name)]
    numbers = [name for name in run.options if run.get_final_value(name) is not None]
    keys = " or ".join(f"agent.{name}" for name in names or numbers[:3])
    return f"Try {run.format_budget(10)}" + f", or tune {keys}" * bool(keys) + "."
