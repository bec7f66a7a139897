"""A contextual bandit whose rewards are linear in the context."""

import math
from typing import Annotated

from pydantic import Field

from pipeline.core.arrays import Random
from pipeline.core.bandit import ContextualBandit
from pipeline.core.decorators import compiled
from pipeline.core.environment import RewardScale
from pipeline.envs.bandits.context_free import ArmCount
from pipeline.envs.bandits.theory import compute_expected_maximum
from pipeline.inputs.options import NonNegative
from pipeline.simd.lanes import LANE_COUNT, compute_dot_products, create_lane_array, get_item_view


@compiled
class LinearBandit(ContextualBandit):
    """Each arm has weights from N(0, I / dimensions), and each step a context from N(0, I)."""

    random_value = 0.0

    def __init__(
        self,
        arms: ArmCount,
        dimensions: Annotated[int, Field(ge=1, le=1000)],
        reward_std: NonNegative,
    ) -> None:
        super().__init__(arms, dimensions)
        self.reward_std = reward_std
        self.weights = create_lane_array(arms, dimensions)
        self.padded_means = create_lane_array(arms, 1)

    @property
    def optimal_value(self) -> float:
        """Given the context x, the means are independent draws from N(0, |x|² / dimensions)."""
        half = self.observation_size / 2
        mean_std = math.exp(math.lgamma(half + 0.5) - math.lgamma(half)) / math.sqrt(half)
        return mean_std * compute_expected_maximum(self.actions)

    def get_reward_scale(self) -> RewardScale:
        return RewardScale(noise=self.reward_std or 1)

    def draw_problem(self, rng: Random) -> None:
        size = self.observation_size
        for arm in range(self.actions):
            weights = get_item_view(self.weights, arm, size)
            for index in range(size):
                weights[index * LANE_COUNT] = rng.standard_normal() / math.sqrt(size)

    def draw_context(self, rng: Random) -> None:
        for index in range(len(self.context)):
            self.context[index] = rng.standard_normal()
        compute_dot_products(self.weights, self.context, self.padded_means)
        for arm in range(len(self.means)):
            self.means[arm] = self.padded_means[arm]

    def pull(self, arm: int, rng: Random) -> float:
        return float(self.means[arm] + self.reward_std * rng.standard_normal())
