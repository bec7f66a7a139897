# UCB with exponentially fading pulls, for bandits that change.
_target_: pipeline.agents.DiscountedUCB
discount: 0.995 # factor on the weight of every earlier pull, per step
c: null # weight of the confidence bonus; null follows the task's reward scale
