# @package _global_
# Gymnasium's FrozenLake, on any map.
defaults:
  - override /agent: q_learning

env:
  _target_: pipeline.envs.FrozenLake
  map: 4x4 # 4x4, 8x8, random, a list of rows, or a text file's path
  size: 8 # side of the map, with map=random
  frozen_probability: 0.8 # probability that a tile is not a hole, with map=random
  map_seed: 0 # seed of the map, with map=random
  slippery: true # whether a move can deviate to either side
  success_rate: 0.3333333333333333 # probability of the intended move, with slippery=true
  goal_reward: 1 # reward for reaching the goal
  hole_reward: 0 # reward for entering a hole
  step_reward: 0 # reward for every other step
  max_episode_steps: null # time limit of an episode; null scales it with the map

episodes: 2000
replicates: 200
