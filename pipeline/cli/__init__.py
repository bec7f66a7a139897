"""Argument parsing and terminal output, one module for each command."""
