# @package _global_
defaults:
  - override /env: cartpole
  - override /agent: dqn

objective: greedy_return
replicates: 16
steps: 100000
window: 2000
evaluation:
  points: 10
report:
  title: Three-step Double DQN on CartPole
