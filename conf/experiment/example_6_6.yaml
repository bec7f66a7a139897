# @package _global_
defaults:
  - override /env: cliffwalking

window: 10
replicates: 1000
env:
  max_episode_steps: 100000 # the book has no limit
agent:
  step_size: 0.5
  discount: 1
runs:
  - agent=sarsa,q_learning
report:
  title: Sutton & Barto, example 6.6
  curves: [reward]
  reward_range: [-100, -15]
