# n-step TD prediction of the uniform random policy's state values.
defaults:
  - _self_
  - override /features: tabular

_target_: pipeline.agents.NStepTD
n: 1 # rewards in a target before it bootstraps
step_size: 0.1 # a number or a schedule
discount: 1 # of later rewards
initial_value: 0 # of every estimate
log_td_error: false # true records the curve td_error
