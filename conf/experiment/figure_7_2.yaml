# @package _global_
# n-step TD against step size on the 19-state random walk.
defaults:
  - override /env: random_walk

episodes: 10
objective: mean_value_error
allow_divergence: true
runs:
  - agent.n=1,2,4 agent.step_size=0.02,0.1,0.2,0.3,0.4,0.5,0.6,0.8,1
  - agent.n=8,16,32 agent.step_size=0.01,0.05,0.1,0.15,0.25,0.4,0.6,0.8,1
  - agent.n=64,128,256,512 agent.step_size=0.002,0.015,0.03,0.06,0.1,0.2,0.35
report:
  title: Sutton & Barto, figure 7.2
  figure: sensitivity
  curves: [value_error]
  x: agent.step_size
  x_label: Step size α
  x_scale: linear
  x_range: [0, 1.02]
  y_label: RMS error, averaged over states and episodes
  y_range: [0.25, 0.55]
