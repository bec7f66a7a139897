"""SIMD arithmetic over the arms of a bandit, which the linear bandit and its agents share."""
