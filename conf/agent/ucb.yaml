# Upper confidence bounds: Q + c √(ln t / N), untried arms first (2.7).
_target_: pipeline.agents.UpperConfidenceBound
c: 2 # weight of the confidence bonus
