# @package _global_
# A contextual bandit whose rewards are linear in a random context.
defaults:
  - override /agent: lin_ucb

env:
  _target_: pipeline.envs.LinearBandit
  arms: 10 # number of actions
  dimensions: 10 # length of the context
  reward_std: 1 # standard deviation of a reward around its arm's mean

steps: 1000
replicates: 1000
