# @package _global_
# Swing up a two-link pendulum: Gymnasium's Acrobot-v1, compiled.
defaults:
  - override /agent: dqn

env:
  _target_: pipeline.envs.Acrobot
  max_episode_steps: 500 # time limit of an episode
  evaluation_episodes: 100 # episodes over which greedy_return is measured

steps: 100000
replicates: 16
