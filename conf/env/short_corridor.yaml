# @package _global_
# Three positions that look the same, so that the best policy is stochastic (example 13.1).
defaults:
  - override /agent: reinforce

env:
  _target_: pipeline.envs.ShortCorridor
  max_episode_steps: 1000 # time limit of an episode

episodes: 1000
window: 10
