# @package _global_
defaults:
  - override /env: frozenlake

# 100 steps is Gymnasium's limit. No episode reaches 100000.
runs:
  - env.max_episode_steps=100,100000 agent=q_network,q_learning,noisy_q
report:
  title: A Q-network and two Q-tables on FrozenLake
  figure: distribution
  curves: [success, length]
  reference: 0.533 # a well-known tutorial's one run of the network, which ignores the limit
