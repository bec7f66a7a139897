# State aggregation: a feature for each cell of a grid.
_target_: pipeline.agents.StateAggregation
groups: 10 # equal intervals in each dimension
low: null # lower bounds of a vector observation: a number, or a list; null is the environment's
high: null # upper bounds of a vector observation; values outside the range are clipped
