# Prioritized sweeping (8.4).
_target_: pipeline.agents.PrioritizedSweeping
threshold: 0.0001 # θ: a state-action pair is queued if its error is larger
planning_steps: 5 # the most updates after each real step
model: sampled # sampled averages over all observed outcomes; last keeps only the latest, which suits a deterministic task that changes
step_size: 1 # fraction of the error that an update corrects; null is the sample average
discount: 0.99 # discount of future rewards, per step
epsilon: 0.1 # probability of a uniformly random action
initial_value: 0 # initial estimate of every action value
temperature: 0 # above 0, a softmax replaces the argmax
noise: 0 # above 0, the argmax is over Q + noise × N(0, 1)
log_td_error: false # record the curve td_error, the mean absolute TD error
