# Tries every arm equally often, and then keeps to the best average.
_target_: pipeline.agents.ExploreThenCommit
pulls_per_arm: 10 # before it commits
