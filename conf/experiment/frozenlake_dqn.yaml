# @package _global_
defaults:
  - override /env: frozenlake

objective: policy_value
replicates: 16
episodes: 3000
runs:
  - agent=q_network
  - >-
    agent=dqn agent.target_every=400 agent.n=1
    agent.learning_rate={decay:linear,start:0.001,end:0,over:3000}
    agent.epsilon={decay:linear,start:1,end:0.2,over:1000}
report:
  title: A linear and a deep Q-network on FrozenLake
  figure: distribution
  curves: [success, length]
