"""Bandit agents (chapter 2). Each step is an episode."""
