# @package _global_
defaults:
  - override /env: linear_bandit

steps: 2000
replicates: 500
window: 20
objective: total_regret
runs:
  - agent=lin_ucb,linear_thompson,linear_epsilon_greedy,ucb
report:
  title: A linear contextual bandit
  curves: [reward, optimal_action]
