# @package _global_
# Sarsa in the windy gridworld. env.king_moves=true is exercise 6.9.
defaults:
  - override /env: windy_gridworld

steps: 8000
episodes: null
window: 1
objective: total_goals
agent:
  step_size: 0.5
  discount: 1
report:
  title: Sutton & Barto, example 6.5
  curves: [goals]
  x_label: Time steps
  y_label: Episodes
