"""Agents whose values or action preferences are linear in a state's features (chapters 9 to 13)."""
