# The gradient bandit: a softmax over learned preferences (2.8).
_target_: pipeline.agents.GradientBandit
step_size: 0.1 # size of each update
baseline: true # subtract the mean reward so far, this step's included
