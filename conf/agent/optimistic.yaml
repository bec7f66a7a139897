# Greedy action values that start too high, and therefore explore (2.6).
_target_: pipeline.agents.ActionValues
epsilon: 0 # probability of a uniformly random action
step_size: 0.1 # fraction of the error that an update corrects; null is the sample average
initial_value: 5 # initial estimate of every action value
temperature: 0 # above 0, a softmax replaces the argmax
noise: 0 # above 0, the argmax is over Q + noise × N(0, 1)
