# @package _global_
defaults:
  - override /env: cartpole
  - override /agent: ppo

objective: greedy_return
replicates: 16
steps: 100000
window: 2000
evaluation:
  points: 10
agent: # close to RL Baselines3 Zoo's
  discount: 0.98
  gae_lambda: 0.8
  num_steps: 256
  num_minibatches: 1
  update_epochs: 10
  ent_coef: 0
report:
  title: PPO on CartPole
