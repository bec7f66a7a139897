# LinUCB: one ridge regression for each arm, plus a confidence bonus.
_target_: pipeline.agents.LinUCB
alpha: null # weight of the confidence bonus; null follows the task's reward scale
ridge: 1 # L2 penalty on each arm's weights
