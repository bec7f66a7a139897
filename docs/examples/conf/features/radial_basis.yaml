_target_: radial_basis.RadialBasis
points: 8 # in each dimension
width: 0.1 # standard deviation, as a share of the range
low: null
high: null
