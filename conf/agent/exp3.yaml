# Exp3: exponential weights for adversarial bandits. It needs bounded rewards.
_target_: pipeline.agents.Exp3
exploration: 0.1 # probability of a random arm, which also sets the learning rate
