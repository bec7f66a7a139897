# @package _global_
# Semi-gradient Sarsa with tile coding on mountain car.
defaults:
  - override /env: mountain_car
  - override /agent: linear_sarsa
  - override /features: tiles

objective: final_length
episodes: 500
replicates: 100
window: 1
env:
  max_episode_steps: 5000 # the book has no limit
  evaluation_episodes: 10
agent:
  discount: 1
  epsilon: 0 # the initial value of 0 is optimistic enough
runs:
  - agent.step_size=0.1,0.2,0.5
report:
  title: Sutton & Barto, figure 10.2
  curves: [length]
  labels: {step_size=0.1: α = 0.1/8, step_size=0.2: α = 0.2/8, step_size=0.5: α = 0.5/8}
  y_label: Steps per episode
  y_scale: log
  y_range: [100, 1000]
