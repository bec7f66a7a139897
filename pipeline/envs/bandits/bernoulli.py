"""A bandit with rewards of 0 or 1."""

from typing import Annotated

from pydantic import Field

from pipeline.core.arrays import Random
from pipeline.core.capabilities import ReferenceCurves
from pipeline.core.components import Options
from pipeline.core.decorators import compiled
from pipeline.envs.bandits.context_free import (
    ArmCount,
    ChangeInterval,
    ContextFreeBandit,
    complete_arm_count,
)
from pipeline.envs.bandits.theory import create_lai_robbins_curves
from pipeline.inputs.options import Probability

Probabilities = Annotated[list[Probability], Field(min_length=1, max_length=100_000)]


@compiled
class BernoulliBandit(ContextFreeBandit):
    """The arms have the given probabilities, or ones drawn from U(0, 1)."""

    binary_rewards = True

    def __init__(
        self,
        arms: ArmCount,
        probabilities: Probabilities | None,
        change_every: ChangeInterval | None = None,
    ) -> None:
        super().__init__(arms, probabilities, change_every)

    @staticmethod
    def resolve_options(options: Options, explicit_keys: set[str]) -> Options:
        return complete_arm_count(options, explicit_keys, "probabilities")

    @property
    def optimal_value(self) -> float:
        return float(max(self.listed_means, default=self.actions / (self.actions + 1)))

    @property
    def random_value(self) -> float:
        return float(self.listed_means.mean()) if len(self.listed_means) else 0.5

    def get_reference_curves(self, step_count: int) -> ReferenceCurves:
        if not (self.is_stationary and len(self.listed_means)):
            return {}
        from scipy.special import rel_entr  # slow to import

        best = self.optimal_value
        means = self.listed_means[self.listed_means < best]
        divergences = rel_entr(means, best) + rel_entr(1 - means, 1 - best)
        return create_lai_robbins_curves(best - means, divergences, step_count)

    def draw_mean(self, rng: Random) -> float:
        return rng.random()

    def pull(self, arm: int, rng: Random) -> float:
        return 1.0 if rng.random() < self.means[arm] else 0.0
