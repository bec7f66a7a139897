"""An environment that samples its spaces repeats with the seed of `reset`."""

import gymnasium
import pytest
from gymnasium.spaces import Discrete

from pipeline.envs.gym.adapter import GymnasiumAdapter

SIZE = 10**9


class Sampled(gymnasium.Env):
    observation_space, action_space, reward_space = Discrete(1), Discrete(1), Discrete(SIZE)

    def __init__(self, **spaces):
        vars(self).update(spaces)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        info = {"draw": self.np_random.integers(SIZE)}
        return 0, float(self.reward_space.sample()), False, False, info


def start_env(seed, **spaces):
    env = GymnasiumAdapter(gymnasium.Wrapper(Sampled(**spaces)), "discrete")
    env.reset(seed=seed)
    return env


@pytest.mark.parametrize("is_shared", [True, False])
def test_instances_with_one_seed_sample_the_same_values(is_shared):
    spaces = ({} if is_shared else {"reward_space": Discrete(SIZE)} for _ in range(3))
    envs = [start_env(seed, **own) for seed, own in zip((1, 1, 2), spaces, strict=True)]
    first, second, other = (env.step(0)[1] for env in envs)
    assert first == second != other
    envs[2].reset(seed=1)
    assert envs[2].step(0)[1] == first


def test_other_streams_are_unchanged():
    plain = Sampled(reward_space=Discrete(SIZE, seed=7))
    plain.reset(seed=1)
    assert start_env(1, reward_space=Discrete(SIZE, seed=7)).step(0) == plain.step(0)
    _, reward, _, _, info = start_env(1).step(0)
    assert reward != info["draw"]
