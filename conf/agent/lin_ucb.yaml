# LinUCB: one ridge regression for each arm, plus a confidence bonus.
_target_: pipeline.agents.LinUCB
alpha: 1 # weight of the confidence bonus
ridge: 1 # L2 penalty on each arm's weights
