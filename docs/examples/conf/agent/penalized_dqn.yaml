defaults:
  - dqn
  - _self_

_target_: my_networks.PenalizedDQN
penalty: 0.1 # weight of the mean action value in the loss
