# KL-UCB: the largest q with N KL(Q, q) ≤ ln t.
_target_: pipeline.agents.create_kl_ucb
noise_std: null # assumed standard deviation of rewards that are not 0 or 1; null is the task's
