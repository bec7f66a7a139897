# @package _global_
defaults:
  - override /agent: gradient

window: 1
env:
  value_mean: 4
runs:
  - agent.baseline=true,false agent.step_size=0.1,0.4
report:
  title: Sutton & Barto, figure 2.5
  curves: [optimal_action]
