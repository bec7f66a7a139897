import numpy as np

from pipeline.plugin import Probability, argmax, compiled, largest, pick


@compiled
class MyQLearning:
    def __init__(self, task, step_size: float, discount: Probability, epsilon: Probability):
        self.values = np.zeros((task.states, task.actions))
        self.step_size = step_size
        self.discount = discount
        self.epsilon = epsilon

    def act(self, state, episode, rng):
        if rng.random() < self.epsilon:
            return pick(self.values.shape[1], rng)
        return argmax(self.values[state], rng)

    def learn(self, step, rng):
        future = 0.0 if step.terminated else largest(self.values[step.next_state])
        error = step.reward + self.discount * future - self.values[step.state, step.action]
        self.values[step.state, step.action] += self.step_size * error
