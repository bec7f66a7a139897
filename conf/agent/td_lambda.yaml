# TD(lambda) prediction of the uniform random policy's state values.
defaults:
  - _self_
  - override /features: tabular

_target_: pipeline.agents.TDLambda
trace_decay: 0.8 # lambda
true_online: false # true is true online TD(lambda); false has accumulating traces
step_size: 0.1 # a number or a schedule
discount: 1 # of later rewards
initial_value: 0 # of every estimate
log_td_error: false # true records the curve td_error
