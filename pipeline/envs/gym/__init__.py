"""Adaptation of Gymnasium environments. Importing a module of this package imports Gymnasium."""
