"""Multi-armed bandits. Each replicate draws a new problem."""
