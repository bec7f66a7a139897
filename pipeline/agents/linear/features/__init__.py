"""Feature maps: the `features` config group (section 9.5)."""
