# MOSS: a minimax-optimal confidence bonus, which uses the number of steps.
_target_: pipeline.agents.MOSS
noise_std: 1 # assumed of unbounded rewards
