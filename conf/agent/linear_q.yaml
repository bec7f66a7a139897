# Semi-gradient Q-learning on linear features.
defaults:
  - _self_
  - override /features: auto

_target_: pipeline.agents.LinearQLearning
step_size: 0.1 # a number or a schedule
discount: 0.99 # of later rewards
epsilon: 0.1 # probability of a random action; a number or a schedule
temperature: 0 # of softmax exploration; 0 is greedy
noise: 0 # standard deviation of noise on the values when acting
initial_value: 0 # of every estimate
log_td_error: false # true records the curve td_error
