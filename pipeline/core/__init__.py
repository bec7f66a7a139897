"""Types and protocols that all packages share."""
