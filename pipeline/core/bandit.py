"""The bases of all bandits, users' included. Test for one with `isinstance` to read `means`."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.arrays import Floats, Random
from pipeline.core.environment import Environment, Observation, Outcome, outcome


class Bandit(Environment):
    """A subclass fills `means` [arm] in `draw_means`, and draws a reward in `pull`.

    Any method may change `means`. A step's regret refers to the means before its pull.
    """

    is_bandit = True
    states = 1
    max_episode_steps = 1

    def __init__(self, arms: int) -> None:
        self.actions = arms
        self.means = np.zeros(arms)

    def draw_means(self, rng: Random) -> None:
        raise NotImplementedError

    def pull(self, arm: int, rng: Random) -> float:
        raise NotImplementedError

    def drift(self, rng: Random) -> bool:
        """Change `means` after a step, and return whether they changed."""
        return False

    def draw_problem(self, rng: Random) -> None:
        self.draw_means(rng)
        self.update_best_mean()

    def compute_best_mean(self) -> float:
        best: float = self.means[0]
        for arm in range(1, len(self.means)):
            best = self.means[arm] if self.means[arm] > best else best
        return best

    def get_best_mean(self) -> float:
        return self.compute_best_mean()

    def update_best_mean(self) -> None:
        """Refresh the cached best mean, in a subclass that has one."""

    def reset(self, rng: Random) -> Observation:
        return 0

    def step(self, state: object, action: int, rng: Random) -> Outcome:
        regret = self.get_best_mean() - self.means[action]
        reward = self.pull(action, rng)
        if self.drift(rng):
            self.update_best_mean()
        return outcome(state, reward, True, success=regret == 0, regret=regret)


class ContextualBandit(Bandit):
    """Before each step, `draw_context` fills `context` [observation_size] and `means` [arm].

    A subclass also draws a reward in `pull`, and a replicate's parameters in `draw_problem`.
    """

    arm_names: Sequence[str] = ()  # for learned.png; empty numbers them
    feature_names: Sequence[str] = ()

    def __init__(self, arms: int, observation_size: int) -> None:
        super().__init__(arms)
        self.observation_size = observation_size
        self.context = np.zeros(observation_size)

    def draw_context(self, rng: Random) -> None:
        raise NotImplementedError

    def draw_problem(self, rng: Random) -> None:
        pass

    def reset(self, rng: Random) -> Floats:
        self.draw_context(rng)
        return self.context
