# @package _global_
env:
  _target_: my_envs.HeavyTails
  arms: 10
  degrees: 3

steps: 1000
