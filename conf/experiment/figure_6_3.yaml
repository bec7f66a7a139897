# @package _global_
# Interim and asymptotic performance of three TD methods against step size, on cliff walking.
defaults:
  - override /env: cliffwalking

objective: mean_reward
env:
  max_episode_steps: 10000 # the book has no limit
agent:
  discount: 1
runs:
  # The book has 50,000 replicates of the first line, and 10 of the second.
  - episodes=100 replicates=500 agent=sarsa,expected_sarsa,q_learning agent.step_size=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1
  - episodes=100000 replicates=4 agent=sarsa,expected_sarsa,q_learning agent.step_size=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1
report:
  title: Sutton & Barto, figure 6.3
  figure: sensitivity
  merge_panels: true
  curves: [reward]
  x: agent.step_size
  x_label: Step size α
  x_scale: linear
  y: mean_reward
  y_label: Sum of rewards per episode
  y_range: [-160, 0]
  labels:
    agent=sarsa episodes=100: Sarsa, interim
    agent=expected_sarsa episodes=100: Expected Sarsa, interim
    agent=q_learning episodes=100: Q-learning, interim
    agent=sarsa episodes=100000: Sarsa, asymptotic
    agent=expected_sarsa episodes=100000: Expected Sarsa, asymptotic
    agent=q_learning episodes=100000: Q-learning, asymptotic
