# @package _global_
# The windy gridworld (Sutton and Barto, example 6.5).
defaults:
  - override /agent: sarsa

env:
  _target_: pipeline.envs.WindyGridworld
  king_moves: false # true adds the four diagonal moves
  max_episode_steps: 10000 # time limit of an episode

episodes: 500
window: 10
