# One-hot: a feature for each numbered state.
_target_: pipeline.agents.TabularFeatures
