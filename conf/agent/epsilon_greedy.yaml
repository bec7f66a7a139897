_target_: pipeline.agents.ActionValues
epsilon: 0.1
step_size: null # null is the sample average
initial_value: 0
temperature: 0
noise: 0
