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
runs:
  - >-
    agent=dqn agent.double=true agent.n=3 agent.replay_size=10000
    agent.learning_rate={decay:linear,start:0.002,end:0,over:1,unit:fraction}
    agent.epsilon={decay:linear,start:1,end:0.25,over:0.2,unit:fraction}
report:
  title: Three-step Double DQN on CartPole
