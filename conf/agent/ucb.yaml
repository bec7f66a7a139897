# Upper confidence bounds: Q + c √(ln t / N), untried arms first (2.7).
_target_: pipeline.agents.UpperConfidenceBound
c: null # weight of the confidence bonus; null follows the task's reward scale, and is 2 on the default bandit
