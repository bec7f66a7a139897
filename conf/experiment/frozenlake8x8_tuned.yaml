# @package _global_
defaults:
  - override /env: frozenlake

objective: policy_value
episodes: 10000
env:
  map: 8x8
agent:
  discount: 0.999
  epsilon: 0.3
  initial_value: 1
  step_size: {decay: exponential, start: 0.3, end: 0.005, over: 1500}
report:
  title: A tuned Q-table on the 8x8 lake
