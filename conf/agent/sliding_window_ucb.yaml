# UCB over the latest steps only, for bandits that change.
_target_: pipeline.agents.SlidingWindowUCB
window_steps: 300 # number of latest steps that count
c: null # weight of the confidence bonus; null follows the task's reward scale
