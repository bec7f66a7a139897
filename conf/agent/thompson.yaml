# Thompson sampling: a Beta posterior for rewards of 0 or 1, else a Gaussian one.
_target_: pipeline.agents.create_thompson
prior_mean: 0 # mean of the Gaussian prior
prior_std: 1 # standard deviation of the Gaussian prior
noise_std: 1 # assumed standard deviation of rewards that are not 0 or 1
prior_successes: 1 # α of the Beta prior, for rewards of 0 or 1
prior_failures: 1 # β of the Beta prior, for rewards of 0 or 1
