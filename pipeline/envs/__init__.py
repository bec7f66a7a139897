"""Tasks to learn. Tabular dynamics come from Gymnasium's own transition tables."""

from functools import cache, partial

from pipeline.core.exports import import_definition

# `_target_: pipeline.envs.NAME` is the stable path of each class or factory in this package.
__getattr__ = cache(partial(import_definition, __name__, __file__))
