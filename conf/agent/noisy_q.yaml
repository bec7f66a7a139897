# Q-learning that explores by argmax(Q + N(0, 1) / (episode + 1)).
_target_: pipeline.agents.QLearning
step_size: 0.85 # fraction of the error that an update corrects; null is the sample average
discount: 0.99 # discount of future rewards, per step
epsilon: 0 # probability of a uniformly random action
initial_value: 0 # initial estimate of every action value
temperature: 0 # above 0, a softmax replaces the argmax
noise: {decay: inverse, start: 1, end: 0, over: 1} # above 0, the argmax is over Q + noise × N(0, 1)
log_td_error: false # record the curve td_error, the mean absolute TD error
