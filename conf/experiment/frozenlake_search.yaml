# @package _global_
defaults:
  - override /env: frozenlake
  - override /hydra/sweeper: optuna

objective: policy_value
confirm: true
report:
  title: A search for a Q-table on FrozenLake
  figure: sensitivity

hydra:
  sweeper:
    n_trials: 30
    params:
      agent.step_size: tag(log, interval(0.01, 0.8))
      agent.epsilon: interval(0.02, 0.8)
      agent.initial_value: interval(0.0, 1.0)
