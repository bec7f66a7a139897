# @package _global_
steps: 10000
env:
  value_std: 0
  drift_std: 0.01
runs:
  - agent.step_size=null,0.1
report:
  title: Sutton & Barto, exercise 2.5
  curves: [reward, optimal_action]
