# Thompson sampling with one Bayesian linear regression for each arm.
_target_: pipeline.agents.LinearThompson
noise_std: 1 # assumed of the rewards; it scales the posterior's width
ridge: 1 # L2 penalty on each arm's weights
