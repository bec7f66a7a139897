# @package _global_
defaults:
  - override /env: penguins

window: 10
objective: total_regret
runs:
  - agent=lin_ucb,linear_thompson,linear_epsilon_greedy,thompson
report:
  title: The species of the Palmer penguins
  curves: [reward, regret]
