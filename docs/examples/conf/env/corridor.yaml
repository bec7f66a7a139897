# @package _global_
defaults:
  - override /agent: q_learning

env:
  _target_: my_envs.Corridor
  length: 8
  slip: 0.1
  max_episode_steps: 100

episodes: 200
