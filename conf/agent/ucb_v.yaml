# UCB-V: a confidence bonus from each arm's variance. It needs bounded rewards.
_target_: pipeline.agents.VarianceUCB
zeta: 1.2 # factor on ln t in both terms of the bonus
c: 1 # weight of the bonus's term for the rewards' range
