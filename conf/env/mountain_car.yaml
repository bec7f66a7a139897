# @package _global_
# Drive an underpowered car up a hill: Gymnasium's MountainCar-v0, compiled.
defaults:
  - override /agent: linear_sarsa

env:
  _target_: pipeline.envs.MountainCar
  max_episode_steps: 200 # time limit of an episode
  evaluation_episodes: 100 # episodes over which greedy_return is measured

steps: 100000
replicates: 16
