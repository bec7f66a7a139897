_target_: my_agent.MyQLearning
step_size: 0.1
discount: 0.99
epsilon: 0.1
