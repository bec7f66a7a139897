# @package _global_
# TD(0) against constant-step Monte Carlo on the 5-state random walk.
defaults:
  - override /env: random_walk

episodes: 100
env:
  states: 5
  left_reward: 0
agent:
  initial_value: 0.5
runs:
  - label=TD agent=td agent.step_size=0.05,0.1,0.15
  - label=MC agent=mc_prediction agent.step_size=0.01,0.02,0.03,0.04
report:
  title: Sutton & Barto, example 6.2
  curves: [value_error]
  x_label: Walks / episodes
  y_label: Empirical RMS error, averaged over states
  y_range: [0, 0.25]
