# @package _global_
env:
  _target_: my_contextual.Clicks
  topics: 5

steps: 1000
