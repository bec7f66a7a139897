# @package _global_
# Four table agents, each tuned with equal trials on each of four tasks, then compared across them.
objective: mean_reward
replicates: 50
tuning:
  trials: 15
runs:
  - agent=q_learning
  - agent=sarsa
  - agent=expected_sarsa
  - agent=double_q
report:
  title: Four table agents on four tasks
  formats: [png, pdf]

hydra:
  sweeper:
    params:
      env: frozenlake,cliffwalking,taxi
      env.map: 4x4,8x8 # of FrozenLake
      agent.step_size: tag(log, interval(0.02, 1))
      agent.epsilon: tag(log, interval(0.003, 0.5))
