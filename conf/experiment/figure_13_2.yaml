# @package _global_
# REINFORCE with and without a baseline on the short corridor.
defaults:
  - override /env: short_corridor

agent:
  initial_preferences: [1.47, -1.47] # moves right with probability 0.05
runs:
  - label='With baseline, α = 2⁻⁹ and 2⁻⁶' agent.step_size=0.001953125 agent.value_step_size=0.015625
  - label='REINFORCE, α = 2⁻¹³' agent.baseline=false agent.step_size=0.0001220703125
report:
  title: Sutton & Barto, figure 13.2
  curves: [reward]
  y_label: Total reward on episode
  y_range: [-90, -5]
  reference_curves: false
  reference_lines: {Best stochastic policy: -11.66}
