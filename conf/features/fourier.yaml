# The Fourier cosine basis, with (order + 1) ** dimensions features.
_target_: pipeline.agents.FourierBasis
order: 3 # the highest frequency in each dimension
low: null # lower bounds of a vector observation: a number, or a list; null is the environment's
high: null # upper bounds of a vector observation; values outside the range are clipped
