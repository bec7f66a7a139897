# @package _global_
# n-step TD with state aggregation on the 1000-state random walk.
defaults:
  - override /env: random_walk
  - override /features: aggregation

episodes: 10
objective: mean_value_error
allow_divergence: true
env:
  states: 1000
  max_jump: 100
features:
  groups: 20
runs:
  - agent.n=1,2,4 agent.step_size=0.02,0.1,0.2,0.3,0.4,0.5,0.6,0.8,1
  - agent.n=8,16,32 agent.step_size=0.01,0.05,0.1,0.15,0.25,0.4,0.6,0.8,1
  - agent.n=64,128,256,512 agent.step_size=0.002,0.015,0.03,0.06,0.1,0.2,0.35
report:
  title: Sutton & Barto, figure 9.2
  figure: sensitivity
  curves: [value_error]
  x: agent.step_size
  x_label: Step size α
  x_scale: linear
  x_range: [0, 1.02]
  y_label: RMS error, averaged over states and episodes
  y_range: [0.25, 0.55]
