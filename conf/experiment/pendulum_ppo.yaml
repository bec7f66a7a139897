# @package _global_
defaults:
  - override /env: gym
  - override /agent: ppo

objective: greedy_return
replicates: 8
steps: 200000
window: 2000
evaluation:
  points: 4
env:
  id: Pendulum-v1
  evaluation_episodes: 50
agent:
  learning_rate: {start: 0.002}
  discount: 0.95
  activation: relu
  num_steps: 2048
  num_minibatches: 16
  update_epochs: 10
report:
  title: PPO on Pendulum-v1
