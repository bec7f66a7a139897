# @package _global_
window: 1
runs:
  - agent.epsilon=0,0.01,0.1
report:
  title: Sutton & Barto, figure 2.2
  curves: [reward, optimal_action]
