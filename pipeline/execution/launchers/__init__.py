"""Runs a sweep's jobs in this process, in workers, or on a cluster."""
