# @package _global_
window: 1
agent:
  step_size: 0.1
runs:
  - agent.epsilon=0 agent.initial_value=5
  - agent.epsilon=0.1 agent.initial_value=0
report:
  title: Sutton & Barto, figure 2.3
  curves: [optimal_action]
