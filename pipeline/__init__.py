"""Small reinforcement-learning experiments: fast, compared honestly, repeatable to the bit."""
