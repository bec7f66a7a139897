"""What the built-in bandits without a context share: listed means, and abrupt changes."""

from typing import Annotated

import numpy as np
from pydantic import Field

from pipeline.core.arrays import Floats, Integers, Random, shared
from pipeline.core.bandit import Bandit
from pipeline.core.components import Options
from pipeline.core.decorators import compiled
from pipeline.inputs.options import refuse_option

ArmCount = Annotated[int, Field(ge=1, le=100_000)]
ChangeInterval = Annotated[int, Field(ge=1, le=2**62)]


def complete_arm_count(options: Options, explicit_keys: set[str], key: str) -> Options:
    """Return `options` with `arms` set to the length of the list `key`, if there is one."""
    arms = len(options[key] or ()) or options["arms"]
    if "arms" in explicit_keys and arms != options["arms"]:
        refuse_option("env.arms", options["arms"], f"{arms}, the length of env.{key}")
    return {**options, "arms": arms}


@compiled
class NoChanges:
    """A class of its own, so that a stationary bandit's compiled step has no branch for changes."""

    def count_step(self) -> bool:
        """Return whether the means change before the step that now begins."""
        return False


@compiled
class PeriodicChanges(NoChanges):
    def __init__(self, interval: int) -> None:
        self.interval = interval
        self.step_count = np.zeros(1, np.int64)  # since the latest change

    def count_step(self) -> bool:
        is_due = bool(self.step_count[0] == self.interval)
        self.step_count[0] = 1 if is_due else self.step_count[0] + 1
        return is_due


class ContextFreeBandit(Bandit):
    """After each `change_every` steps, drawn means are redrawn, and listed ones are shuffled."""

    def __init__(self, arms: int, means: list[float] | None, change_every: int | None) -> None:
        super().__init__(arms)
        self.best_mean = np.zeros(1)  # cached, so that a step needs no search
        self.listed_means = shared(np.array(means or [], np.float64))
        self.change_every = change_every or 0
        self.changes = PeriodicChanges(change_every) if change_every else NoChanges()

    @property
    def is_stationary(self) -> bool:
        return not self.change_every

    def get_best_mean(self) -> float:
        return float(self.best_mean[0])

    def update_best_mean(self) -> None:
        self.best_mean[0] = self.compute_best_mean()

    def draw_mean(self, rng: Random) -> float:
        raise NotImplementedError

    def draw_means(self, rng: Random) -> None:
        is_listed = len(self.listed_means) > 0
        for arm in range(self.actions):
            self.means[arm] = self.listed_means[arm] if is_listed else self.draw_mean(rng)

    def change_means(self, rng: Random) -> None:
        self.draw_means(rng)
        for arm in range(1, len(self.listed_means)):
            other = int(rng.random() * (arm + 1))
            self.means[arm], self.means[other] = self.means[other], self.means[arm]
        self.update_best_mean()

    def reset(self, rng: Random) -> int:
        # Not in `drift`: the final means must be the ones that the last step met.
        if self.changes.count_step():
            self.change_means(rng)
        return 0

    def apply_drift(self, step_count: int, rng: Random) -> None:
        """Change `means` as `step_count` calls of `drift` would, in distribution."""

    def sample_mean_paths(self, steps: Integers, rng: Random) -> Floats:
        """Advance `means` to each of the ascending `steps`, from 1, and return [point, arm]."""
        paths, previous = np.zeros((len(steps), self.actions)), 1
        for point, step in enumerate(steps.tolist()):
            elapsed = step - previous
            if self.change_every and (step - 1) % self.change_every < elapsed:
                self.change_means(rng)
                elapsed = (step - 1) % self.change_every
            self.apply_drift(elapsed, rng)
            paths[point], previous = self.means, step
        return paths
