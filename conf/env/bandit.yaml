# @package _global_
env:
  _target_: pipeline.envs.GaussianBandit
  arms: 10 # number of actions, if means is null
  value_mean: 0 # mean of the normal distribution of the arms' true values
  value_std: 1 # standard deviation of the arms' true values
  reward_std: 1 # standard deviation (not variance) of a reward around its arm's value
  drift_std: 0 # standard deviation of each arm's random walk, per step
  means: null # each arm's true value; null draws them
  change_every: null # steps after which all arms are redrawn, or listed ones shuffled; null is never

steps: 1000
replicates: 2000
