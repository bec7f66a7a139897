# @package _global_
# Dyna-Q against Dyna-Q+ in the blocking maze, whose path moves after 1,000 steps.
defaults:
  - override /env: maze

steps: 3000
episodes: null
objective: total_goals
env:
  map: blocking
agent: # the book states none of these values
  model: last
  planning_steps: 10
  step_size: 1
  discount: 0.95
runs:
  - label=Dyna-Q+ agent=dyna_q_plus agent.bonus=0.001
  - label=Dyna-Q agent=dyna_q
report:
  title: Sutton & Barto, figure 8.4
  curves: [goals]
  x_label: Time steps
  y_label: Cumulative reward
