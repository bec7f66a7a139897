# @package _global_
# Dyna-Q against Dyna-Q+ in the shortcut maze, in which a shorter path opens after 3,000 steps.
defaults:
  - override /env: maze

steps: 6000
episodes: null
objective: total_goals
env:
  map: shortcut
agent: # the book states none of these values
  model: last
  planning_steps: 50
  step_size: 1
  discount: 0.95
runs:
  - label=Dyna-Q+ agent=dyna_q_plus agent.bonus=0.001
  - label=Dyna-Q agent=dyna_q
report:
  title: Sutton & Barto, figure 8.5
  curves: [goals]
  x_label: Time steps
  y_label: Cumulative reward
