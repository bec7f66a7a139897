# REINFORCE: a Monte Carlo policy gradient on linear features.
defaults:
  - _self_
  - override /features: auto

_target_: pipeline.agents.Reinforce
step_size: 0.002 # of the policy; a number or a schedule
baseline: true # whether a learned state value is subtracted from the return
value_step_size: 0.02 # of the baseline; a number or a schedule
discount: 1 # of later rewards
initial_value: 0 # of the baseline
initial_preferences: null # a number for each action; null starts with the uniform policy
log_td_error: false # true records the curve td_error
