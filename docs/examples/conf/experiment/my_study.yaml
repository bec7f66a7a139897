steps: 500
runs:
  - agent=epsilon_greedy agent.epsilon=0.01,0.05,0.2
  - agent=ucb agent.c=0.5,1,2
  - agent=thompson
report:
  title: My study
  figure: sensitivity
