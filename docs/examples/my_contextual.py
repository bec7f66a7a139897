import math

from pipeline.plugin import ContextualBandit, Positive, RidgeModels, argmax, compiled


@compiled
class Clicks(ContextualBandit):
    """Each arm is an article on one topic. A reader's interest in it decides the click rate."""

    binary_rewards = True

    def __init__(self, topics: int):
        super().__init__(arms=topics, observation_size=topics)

    def draw_context(self, rng):
        for topic in range(len(self.context)):
            self.context[topic] = rng.standard_normal()
            self.means[topic] = 1 / (1 + math.exp(-2 * self.context[topic]))

    def pull(self, arm, rng):
        return 1.0 if rng.random() < self.means[arm] else 0.0


@compiled
class FadingBonus:
    """LinUCB, with a bonus that shrinks over time."""

    fits = "bandit"
    observation_type = "vector"

    def __init__(self, task, alpha: Positive):
        self.models = RidgeModels(task.actions, task.observation_size, ridge=1.0)
        self.alpha = alpha

    def act(self, context, episode, rng):
        scores = self.models.estimate_rewards(context)
        widths = self.models.compute_widths(context)
        for arm in range(len(scores)):
            scores[arm] += self.alpha * widths[arm] / math.log(episode + 2)
        return argmax(scores, rng)

    def learn(self, step, rng):
        self.models.update_arm(step.action, step.state, step.reward)
