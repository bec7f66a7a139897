# @package _global_
# Two states, on which Q-learning overestimates the worse action (Sutton and Barto, example 6.7).
defaults:
  - override /agent: q_learning

env:
  _target_: pipeline.envs.MaximizationBias
  actions: 10 # in state B, each with rewards from N(-0.1, 1)

episodes: 300
replicates: 2000
window: 1
objective: mean_left_action
