# @package _global_
# Cliff walking (Sutton and Barto, example 6.6).
defaults:
  - override /agent: q_learning

env:
  _target_: pipeline.envs.TabularEnv
  id: CliffWalking-v1 # the Gymnasium task whose transition table is simulated
  kwargs: {} # arguments of gymnasium.make, as in +env.kwargs.is_slippery=true
  max_episode_steps: 1000 # time limit of an episode

episodes: 500
replicates: 200
