# @package _global_
defaults:
  - override /env: gym

objective: greedy_return
replicates: 16
episodes: 500
window: 10
agent:
  double: true
  discount: 0.995
  loss: squared
  max_gradient_norm: null
  replay_size: 10000
  target_every: 100
  n: 1
  learning_rate: {decay: linear, start: 0.002, end: 0, over: 500}
  epsilon: {decay: linear, start: 1, end: 0.25, over: 200}
report:
  title: Double DQN on Gymnasium's CartPole-v1
  curves: [reward]
