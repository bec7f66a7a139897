# Tabular on numbered states, and tile coding on vectors.
_target_: pipeline.agents.create_automatic_features
tilings: 8 # overlapping grids; step sizes are divided by it
tiles: 8 # tiles across the range of each dimension
max_size: 262144 # more tiles than this are hashed into this many features
low: null # lower bounds of a vector observation: a number, or a list; null is the environment's
high: null # upper bounds of a vector observation; values outside the range are clipped
