"""A sweep from its request to its report: new, resumed or repeated."""
