# @package _global_
# Any registered Gymnasium environment, stepped live.
defaults:
  - override /agent: dqn

env:
  _target_: pipeline.envs.LiveEnv
  id: CartPole-v1 # a registered id; module:Name-v0 first imports the module that registers it
  kwargs: {} # arguments of gymnasium.make
  max_episode_steps: null # time limit of an episode; null is the registered limit, or else 1000
  evaluation_episodes: 100 # episodes over which greedy_return is measured
  action_mask: true # whether agents may take only the actions in info["action_mask"], if present
  info_metrics: {} # keys of info to record as curves, with reductions, as in {is_success: last}

episodes: 300
replicates: 8
