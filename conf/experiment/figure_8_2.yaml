# @package _global_
# Dyna-Q in a maze, with 0, 5 and 50 planning steps.
defaults:
  - override /env: maze

replicates: 30
env:
  max_episode_steps: 100000 # the book has no limit
agent:
  discount: 0.95
runs:
  - agent.planning_steps=0,5,50
report:
  title: Sutton & Barto, figure 8.2
  curves: [length]
  x_range: [2, 50] # the first episode is a random walk with any number of planning steps
  y_label: Steps per episode
  y_range: [0, 850]
  reference_lines: { Shortest path: 14 }
