# Dyna-Q+ (8.3).
_target_: pipeline.agents.DynaQPlus
bonus: 0.0001 # κ: planning adds the reward κ √τ for an action last tried τ steps ago
evaluate_with_bonus: false # true scores the table that it acts on; false scores one that is learned without the bonus
planning_steps: 5 # simulated updates after each real step
model: sampled # sampled draws from all observed outcomes; last keeps only the latest, which suits a deterministic task that changes
step_size: 0.1 # fraction of the error that an update corrects; null is the sample average
discount: 0.99 # discount of future rewards, per step
epsilon: 0.1 # probability of a uniformly random action
initial_value: 0 # initial estimate of every action value
temperature: 0 # above 0, a softmax replaces the argmax
noise: 0 # above 0, the argmax is over Q + noise × N(0, 1)
log_td_error: false # record the curve td_error, the mean absolute TD error
