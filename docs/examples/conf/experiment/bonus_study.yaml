defaults:
  - override /env: frozenlake

steps: 100000
replicates: 200
objective: policy_value
evaluation:
  points: 20
runs:
  - agent=count_bonus label=Bonus
  - agent=q_learning label=Q-learning
  - agent=sarsa label=Sarsa
