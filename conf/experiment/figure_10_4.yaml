# @package _global_
# n-step Sarsa against step size on mountain car.
defaults:
  - override /env: mountain_car
  - override /agent: linear_sarsa
  - override /features: tiles

objective: mean_length
allow_divergence: true
episodes: 50
replicates: 100
window: 1
env:
  max_episode_steps: 5000 # the book has no limit
  evaluation_episodes: 1
agent:
  discount: 1
  epsilon: 0 # the initial value of 0 is optimistic enough
runs:
  - agent.n=1 agent.step_size=0.4,0.5,0.7,0.9,1.1,1.3,1.5,1.7
  - agent.n=2 agent.step_size=0.25,0.35,0.5,0.7,0.9,1.1,1.3,1.5,1.7
  - agent.n=4 agent.step_size=0.15,0.25,0.35,0.5,0.7,0.9,1.1,1.3,1.5
  - agent.n=8 agent.step_size=0.1,0.15,0.25,0.35,0.5,0.7,0.9,1.1
  - agent.n=16 agent.step_size=0.1,0.15,0.25,0.35,0.5,0.7
report:
  title: Sutton & Barto, figure 10.4
  figure: sensitivity
  curves: [length]
  x: agent.step_size
  x_label: α × number of tilings (8)
  x_scale: linear
  x_range: [0, 1.75]
  y_label: Steps per episode, averaged over training
  y_range: [200, 300]
