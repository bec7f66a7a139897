# @package _global_
# Your labelled CSV file as a contextual bandit: reward 1 for the right label. The default budget is one pass.
defaults:
  - override /agent: lin_ucb

env:
  _target_: pipeline.envs.DatasetBandit
  path: ??? # a CSV file of up to 50 MB; a copy is stored with each sweep
  label: label # the column whose values are the arms
  ignore_columns: [] # columns to leave out of the context and of the stored copy
  text_columns: [] # columns to encode as categories, although they hold numbers
  header: null # false if the file has no header row: its columns are then named 1, 2, ...; true skips the check for one

replicates: 200
