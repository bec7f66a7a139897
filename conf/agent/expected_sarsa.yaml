# Expected Sarsa (6.6).
_target_: pipeline.agents.ExpectedSarsa
step_size: 0.1 # fraction of the error that an update corrects; null is the sample average
discount: 0.99 # discount of future rewards, per step
epsilon: 0.1 # probability of a uniformly random action
initial_value: 0 # initial estimate of every action value
temperature: 0 # above 0, a softmax replaces the argmax
noise: 0 # must be 0, as a noisy argmax has no exact expectation
log_td_error: false # record the curve td_error, the mean absolute TD error
