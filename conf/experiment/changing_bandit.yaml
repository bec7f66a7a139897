# @package _global_
defaults:
  - override /env: bernoulli

env:
  arms: 5
  change_every: 1000
steps: 5000
replicates: 1000
window: 20
objective: total_regret
runs:
  - agent=sliding_window_ucb,discounted_ucb,exp3
  - agent=ucb agent.c=0.5
report:
  title: Bernoulli arms that are redrawn at intervals
  curves: [reward, regret]
