# @package _global_
# One tiling against 50 on the 1000-state random walk.
defaults:
  - override /env: random_walk
  - override /agent: mc_prediction

episodes: 5000
replicates: 30
env:
  states: 1000
  max_jump: 100
  error_weighting: on_policy
agent:
  step_size: 0.0001
runs:
  - label='State aggregation (one tiling)' features=aggregation features.groups=5
  - label='Tile coding (50 tilings)' features=tiles features.tiles=5 features.tilings=50
report:
  title: Sutton & Barto, figure 9.10
  curves: [value_error]
  y_label: √VE, weighted by the on-policy distribution
  y_range: [0, 0.42]
