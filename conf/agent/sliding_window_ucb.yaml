# UCB over the latest steps only, for bandits that change.
_target_: pipeline.agents.SlidingWindowUCB
window_steps: 300 # number of latest steps that count
c: 0.5 # weight of the confidence bonus; this suits rewards from 0 to 1
