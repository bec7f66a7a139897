_target_: my_networks.PolicyGradient
learning_rate: 0.01 # Adam's step size
discount: 0.99 # weight of the next reward
