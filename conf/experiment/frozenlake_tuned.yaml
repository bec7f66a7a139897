# @package _global_
defaults:
  - override /env: frozenlake

objective: policy_value
agent:
  initial_value: 0.5
  step_size: {decay: linear, start: 0.2, end: 0.005, over: 2000}
report:
  title: A tuned Q-table on FrozenLake
