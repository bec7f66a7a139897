# UCB with exponentially fading pulls, for bandits that change.
_target_: pipeline.agents.DiscountedUCB
discount: 0.995 # factor on the weight of every earlier pull, per step
c: 0.5 # weight of the confidence bonus; this suits rewards from 0 to 1
