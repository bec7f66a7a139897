# MOSS: a minimax-optimal confidence bonus, which uses the number of steps.
_target_: pipeline.agents.MOSS
noise_std: null # assumed of unbounded rewards; null is the task's
