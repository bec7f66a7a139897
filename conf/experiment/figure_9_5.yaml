# @package _global_
# Fourier against polynomial bases on the 1000-state random walk.
defaults:
  - override /env: random_walk
  - override /agent: mc_prediction

episodes: 5000
replicates: 30
env:
  states: 1000
  max_jump: 100
  error_weighting: on_policy
runs:
  - label=Polynomial features=polynomial features.order=5,10,20 agent.step_size=0.0001
  - label=Fourier features=fourier features.order=5,10,20 agent.step_size=0.00005
report:
  title: Sutton & Barto, figure 9.5
  curves: [value_error]
  y_label: √VE, weighted by the on-policy distribution
  y_range: [0, 0.42]
