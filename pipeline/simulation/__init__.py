"""The interaction loop, random streams and policy evaluation."""
