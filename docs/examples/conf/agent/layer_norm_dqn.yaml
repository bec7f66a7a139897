defaults:
  - dqn
  - _self_

_target_: my_networks.LayerNormDQN
