# Action values with Boltzmann exploration.
_target_: pipeline.agents.ActionValues
epsilon: 0 # probability of a uniformly random action
step_size: null # fraction of the error that an update corrects; null is the sample average
initial_value: null # initial estimate of every action value; null is the center of the task's true values
temperature: null # above 0, a softmax replaces the argmax; null is 0.2 times the spread of the task's true values
noise: 0 # above 0, the argmax is over Q + noise × N(0, 1)
