# Uniformly random actions, on any task with discrete actions.
_target_: pipeline.agents.RandomAgent
