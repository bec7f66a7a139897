# @package _global_
window: 10
runs:
  - agent.epsilon=0,0.01,0.1
report:
  title: The 10-armed testbed
