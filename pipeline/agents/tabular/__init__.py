"""Control with a table of action values."""
