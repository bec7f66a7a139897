_target_: pipeline.agents.MonteCarlo
step_size: null # null is the sample average
discount: 0.99
epsilon: 0.1
initial_value: 0
temperature: 0
noise: 0
