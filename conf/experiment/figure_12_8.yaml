# @package _global_
# True online TD(lambda) against step size on the 19-state random walk.
defaults:
  - override /env: random_walk
  - override /agent: td_lambda

episodes: 10
objective: mean_value_error
allow_divergence: true
agent:
  true_online: true
runs:
  - agent.trace_decay=0,0.4,0.8,0.9 agent.step_size=0.02,0.1,0.2,0.3,0.4,0.5,0.6,0.8,1
  - agent.trace_decay=0.95,0.975 agent.step_size=0.01,0.05,0.1,0.15,0.25,0.4,0.6,0.8,1
  - agent.trace_decay=0.99 agent.step_size=0.005,0.03,0.06,0.1,0.15,0.25,0.4,0.6
  - agent.trace_decay=1 agent.step_size=0.002,0.01,0.02,0.04,0.06,0.1
report:
  title: Sutton & Barto, figure 12.8
  figure: sensitivity
  curves: [value_error]
  x: agent.step_size
  x_label: Step size α
  x_scale: linear
  x_range: [0, 1.02]
  y_label: RMS error, averaged over states and episodes
  y_range: [0.25, 0.55]
  labels:
    trace_decay=0: λ=0
    trace_decay=0.4: λ=0.4
    trace_decay=0.8: λ=0.8
    trace_decay=0.9: λ=0.9
    trace_decay=0.95: λ=0.95
    trace_decay=0.975: λ=0.975
    trace_decay=0.99: λ=0.99
    trace_decay=1: λ=1
