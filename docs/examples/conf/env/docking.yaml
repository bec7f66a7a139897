# @package _global_
defaults:
  - override /agent: linear_sarsa

env:
  _target_: docking.Docking

steps: 20000
