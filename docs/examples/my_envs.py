from pipeline.plugin import Bandit, Environment, Probability, compiled, outcome


@compiled
class Corridor(Environment):
    """Walk right to the goal. A move sometimes goes the other way."""

    actions = 2
    has_goal = True

    def __init__(self, length: int, slip: Probability, max_episode_steps: int):
        self.states = length
        self.slip = slip
        self.max_episode_steps = max_episode_steps

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        right = (action == 1) != (rng.random() < self.slip)
        state = state + 1 if right else max(state - 1, 0)
        arrived = state == self.states - 1
        return outcome(state, reward=1.0 if arrived else 0.0, terminated=arrived, success=arrived)


@compiled
class HeavyTails(Bandit):
    """Rewards with Student's t noise."""

    def __init__(self, arms: int, degrees: float):
        super().__init__(arms)
        self.degrees = degrees

    def draw_means(self, rng):
        for arm in range(len(self.means)):
            self.means[arm] = rng.standard_normal()

    def pull(self, arm, rng):
        return self.means[arm] + rng.standard_t(self.degrees)
