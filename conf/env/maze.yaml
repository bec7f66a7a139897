# @package _global_
# A grid with walls, which can change during training (Sutton and Barto, chapter 8).
defaults:
  - override /agent: dyna_q

env:
  _target_: pipeline.envs.Maze
  map: dyna # dyna, blocking or shortcut (figures 8.2, 8.4, 8.5), a list of rows, or a text file's path
  changed_map: null # the map after change_step; null is the book's for blocking and shortcut, and otherwise no change
  change_step: null # training steps before the map changes; null is 1000 for blocking and 3000 for shortcut
  resolution: 1 # splits each tile into this many rows and columns, or into [rows, columns]
  path_tolerance: null # counts the updates until the greedy path is at most this fraction longer than the shortest
  max_episode_steps: 10000 # time limit of an episode

episodes: 50
window: 1
objective: mean_length
