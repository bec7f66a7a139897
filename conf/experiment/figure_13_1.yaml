# @package _global_
# REINFORCE on the short corridor.
defaults:
  - override /env: short_corridor

agent:
  initial_preferences: [1.47, -1.47] # moves right with probability 0.05
  baseline: false
runs:
  - label='α = 2⁻¹²' agent.step_size=0.000244140625
  - label='α = 2⁻¹³' agent.step_size=0.0001220703125
  - label='α = 2⁻¹⁴' agent.step_size=0.00006103515625
report:
  title: Sutton & Barto, figure 13.1
  curves: [reward]
  y_label: Total reward on episode
  y_range: [-90, -5]
  reference_curves: false
  reference_lines: {Best stochastic policy: -11.66}
