# @package _global_
objective: mean_reward
runs:
  - agent=epsilon_greedy agent.epsilon=0.0078125,0.015625,0.03125,0.0625,0.125,0.25
  - agent=gradient agent.step_size=0.03125,0.0625,0.125,0.25,0.5,1,2,4
  - agent=ucb agent.c=0.0625,0.125,0.25,0.5,1,2,4
  - agent=optimistic agent.initial_value=0.25,0.5,1,2,4
report:
  title: Sutton & Barto, figure 2.6
  figure: sensitivity
