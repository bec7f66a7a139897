# Thompson sampling: a Beta posterior for rewards of 0 or 1, else a Gaussian one.
_target_: pipeline.agents.create_thompson
prior_mean: null # mean of the Gaussian prior; null is the center of the task's true values
prior_std: null # standard deviation of the Gaussian prior; null is the spread of the task's true values
noise_std: null # assumed standard deviation of rewards that are not 0 or 1; null is the task's
prior_successes: 1 # α of the Beta prior, for rewards of 0 or 1
prior_failures: 1 # β of the Beta prior, for rewards of 0 or 1
