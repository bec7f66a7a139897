# @package _global_
# A prediction task: a random walk along a row of states, whose true values are known.
defaults:
  - override /agent: td

env:
  _target_: pipeline.envs.RandomWalk
  states: 19 # an episode starts in state states // 2
  left_reward: -1 # for leaving the row on the left
  right_reward: 1 # for leaving the row on the right
  max_jump: 1 # a step moves 1 to max_jump states either way, uniformly
  discount: ${oc.select:agent.discount,1} # of the true values; the agent's, if it has one
  error_weighting: uniform # of the states in value_error: uniform, or on_policy for their share of visits
  max_episode_steps: null # time limit of an episode; null is about 25 times the mean length

episodes: 100
window: 1
objective: final_value_error
