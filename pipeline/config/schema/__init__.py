"""Configs, sweeps and jobs as typed data."""
