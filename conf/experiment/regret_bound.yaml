# @package _global_
defaults:
  - override /env: bernoulli

env:
  probabilities: [0.5, 0.4, 0.3, 0.2, 0.1]
steps: 20000
replicates: 200
objective: total_regret
runs:
  - agent=thompson,kl_ucb,moss,ucb_v
  - agent=ucb agent.c=0.707
  - agent=explore_then_commit agent.pulls_per_arm=200
report:
  title: Regret against the Lai-Robbins bound
  curves: [regret]
  x_scale: log
