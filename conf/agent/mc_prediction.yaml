# Every-visit Monte Carlo prediction with a constant step size.
defaults:
  - _self_
  - override /features: tabular

_target_: pipeline.agents.NStepTD
n: null # rewards in a target; null is the whole return
step_size: 0.01 # a number or a schedule
discount: 1 # of later rewards
initial_value: 0 # of every estimate
log_td_error: false # true records the curve td_error
