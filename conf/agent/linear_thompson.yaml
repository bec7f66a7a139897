# Thompson sampling with one Bayesian linear regression for each arm.
_target_: pipeline.agents.LinearThompson
noise_std: null # assumed of the rewards, which scales the posterior's width; null follows the task's reward scale
ridge: 1 # L2 penalty on each arm's weights
