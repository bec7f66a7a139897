# @package _global_
window: 1
runs:
  - agent=ucb agent.c=2
  - agent=epsilon_greedy agent.epsilon=0.1
report:
  title: Sutton & Barto, figure 2.4
  curves: [reward]
