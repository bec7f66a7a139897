import numpy as np

from pipeline.plugin import Metric, NonNegative, Probability, argmax, compiled, largest


@compiled
class CountBonus:
    """Greedy Q-learning on rewards with a bonus for rarely tried actions."""

    def __init__(self, task, step_size: Probability, discount: Probability, scale: NonNegative):
        self.values = np.full((task.states, task.actions), scale / (1.001 - discount))
        self.counts = np.zeros((task.states, task.actions))
        self.step_size, self.discount, self.scale = step_size, discount, scale
        self.bonus = Metric(reduction="mean", direction="minimize")

    def act(self, state, episode, rng):
        return argmax(self.values[state], rng)

    def learn(self, step, rng):
        pair = step.state, step.action
        self.counts[pair] += 1
        bonus = self.scale / np.sqrt(self.counts[pair])
        self.bonus.record_value(bonus)
        future = 0.0 if step.terminated else largest(self.values[step.next_state])
        target = step.reward + bonus + self.discount * future
        self.values[pair] += self.step_size * (target - self.values[pair])
