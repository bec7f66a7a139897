# @package _global_
# Maximization bias: Q-learning against Double Q-learning.
defaults:
  - override /env: maximization_bias

replicates: 10000
agent:
  discount: 1
runs:
  - label=Q-learning agent=q_learning
  - label='Double Q-learning' agent=double_q
report:
  title: Sutton & Barto, figure 6.5
  curves: [left_action]
  y_range: [0, 1]
  reference_lines: { Optimal: 0.05 }
