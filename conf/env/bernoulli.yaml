# @package _global_
env:
  _target_: pipeline.envs.BernoulliBandit
  arms: 10 # number of actions, if probabilities is null
  probabilities: null # each arm's probability of reward 1; null draws them from U(0, 1)
  change_every: null # steps after which all arms are redrawn, or listed ones shuffled; null is never

steps: 1000
replicates: 2000
