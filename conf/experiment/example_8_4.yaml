# @package _global_
# Prioritized sweeping against Dyna-Q, on the maze of figure 8.2 at eight resolutions.
defaults:
  - override /env: maze

objective: total_updates_until_solved
episodes: 120
replicates: 6
env:
  path_tolerance: 0.3
  max_episode_steps: 50000 # the book has no limit
agent:
  step_size: 1
  discount: 0.95
runs:
  - label=Dyna-Q agent=dyna_q env.resolution=[1,1],[1,2],[2,2],[2,4],[4,4],[4,8],[8,8],[8,16]
  - label='Prioritized sweeping' agent=prioritized_sweeping agent.threshold=1e-8 env.resolution=[1,1],[1,2],[2,2],[2,4],[4,4],[4,8],[8,8],[8,16]
report:
  title: Sutton & Barto, example 8.4
  figure: sensitivity
  curves: [solved]
  x: env.resolution
  x_label: Gridworld size (number of states)
  y: total_updates_until_solved
  y_label: Updates until a near-optimal solution
  y_scale: log
  y_range: [10, 1e7]
  labels: { "[1,1]": 47, "[1,2]": 94, "[2,2]": 188, "[2,4]": 376, "[4,4]": 752, "[4,8]": 1504, "[8,8]": 3008, "[8,16]": 6016 }
