# @package _global_
# env=dataset on the packaged Palmer penguins (Horst, Hill & Gorman; CC0).
defaults:
  - override /agent: lin_ucb

env:
  _target_: pipeline.envs.create_penguin_bandit
  label: species # the column whose values are the arms, such as species, island or sex
  ignore_columns: [] # columns to leave out of the context

steps: 344
replicates: 200
