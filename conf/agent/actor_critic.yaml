# One-step actor-critic on linear features.
defaults:
  - _self_
  - override /features: auto

_target_: pipeline.agents.ActorCritic
step_size: 0.1 # of the policy; a number or a schedule
baseline: true # whether the state's value is subtracted from the one-step return
value_step_size: 0.1 # of the critic; a number or a schedule
discount: 0.99 # of later rewards
initial_value: 0 # of the critic
initial_preferences: null # a number for each action; null starts with the uniform policy
log_td_error: false # true records the curve td_error
