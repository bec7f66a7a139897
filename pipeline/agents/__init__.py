"""Learning algorithms. Section numbers refer to Sutton & Barto (2018), 2nd edition."""

from functools import cache, partial

from pipeline.core.exports import import_definition

# `_target_: pipeline.agents.NAME` is the stable path of each class or factory in this package.
__getattr__ = cache(partial(import_definition, __name__, __file__))
