_target_: pipeline.agents.DynaQ
planning_steps: 5
step_size: 0.1
discount: 0.99
epsilon: 0.1
initial_value: 0
temperature: 0
noise: 0
