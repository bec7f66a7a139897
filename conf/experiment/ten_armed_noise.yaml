# @package _global_
# reward_std is a standard deviation, though tutorials often call it a variance.
window: 100
runs:
  - env.reward_std=1 steps=1000,5000 agent.epsilon=0,0.01,0.1
  - env.reward_std=5 steps=1000,5000,20000 agent.epsilon=0,0.01,0.1
report:
  title: The 10-armed testbed with noisier rewards
  curves: [reward, optimal_action]
