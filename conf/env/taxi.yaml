# @package _global_
# Taxi: pick up a passenger and deliver them, on a 5x5 grid.
defaults:
  - override /agent: q_learning

env:
  _target_: pipeline.envs.TabularEnv
  id: Taxi-v4 # the Gymnasium task whose transition table is simulated
  kwargs: {} # arguments of gymnasium.make, as in +env.kwargs.is_rainy=true
  max_episode_steps: 200 # time limit of an episode
  action_mask: false # whether agents may take only the actions in Gymnasium's action mask

episodes: 2000
replicates: 100
