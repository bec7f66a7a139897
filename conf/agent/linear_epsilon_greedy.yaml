# Epsilon-greedy on one ridge regression for each arm.
_target_: pipeline.agents.LinearEpsilonGreedy
epsilon: 0.1 # probability of a random arm; a number or a schedule
ridge: 1 # L2 penalty on each arm's weights
