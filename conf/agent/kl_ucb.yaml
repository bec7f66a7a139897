# KL-UCB: the largest q with N KL(Q, q) ≤ ln t.
_target_: pipeline.agents.create_kl_ucb
noise_std: 1 # assumed standard deviation of rewards that are not 0 or 1
