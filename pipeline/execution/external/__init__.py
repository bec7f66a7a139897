"""Imports results that another program produced."""
